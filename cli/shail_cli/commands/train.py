from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from shail.common.arguments import name_or_code
from shail_cli.imports import heavy_imports
from shail_cli.options import (
    Address,
    Columns,
    Env,
    EnvOptions,
    Expert,
    Force,
    Horizon,
    Json,
    Seed,
    Sheet,
    SkipIncomplete,
    TestDemos,
    Timeout,
    Workers,
    parse_pairs,
)
from shail_protocol import REPLY_SECONDS


def train(
    env: Env,
    demos: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Your demonstrations: a file or a folder. Repeatable."),
    ] = None,
    columns: Columns = None,
    sheet: Sheet = None,
    skip_incomplete: SkipIncomplete = False,
    any_units: Annotated[
        bool, Option("--any-units", help="Take demonstrations that seem to be in other units.")
    ] = False,
    expert: Expert = None,
    pairs: Annotated[
        int | None, Option(min=1, help="How many pairs: 100 of an expert, or all of a file.")
    ] = None,
    ask: Annotated[
        int, Option(min=0, metavar="N", help="Ask the expert for up to N more labels meanwhile.")
    ] = 0,
    shaping: Annotated[
        str | None,
        Option(
            metavar="NAME|EXPRESSION|module:function",
            help="The rule of thumb. By default the simulator's first.",
        ),
    ] = None,
    score: Annotated[
        str | None, Option(metavar="EXPRESSION", help="What to report. Training never sees it.")
    ] = None,
    test_demos: TestDemos = None,
    start_from: Annotated[
        Path | None,
        Option("--from", metavar="RUN", help="Continue a run, with its pairs, rewards and fit."),
    ] = None,
    method: Annotated[
        str, Option(help="shail, il, shail-paper, il-paper, rl, or module:function.")
    ] = "shail",
    slack: Annotated[
        float | None, Option(help="How far L may fall below its best, a pair.  [default: 0.01]")
    ] = None,
    reference: Annotated[
        str | None,
        Option(help="The fit that sets the floor: auto, max-likelihood, cross-validated."),
    ] = None,
    features: Annotated[str | None, Option(help="The feature map: linear, poly2 or rbf.")] = None,
    policy: Annotated[
        str | None, Option(help="The kind of policy: auto, linear, network or tree.")
    ] = None,
    leaves: Annotated[
        int | None, Option(min=2, help="The most leaves that a tree may have.  [default: 16]")
    ] = None,
    never: Annotated[
        list[str] | None,
        Option(metavar="EXPRESSION", help="A hard rule: what the policy never does. Repeatable."),
    ] = None,
    drop_forbidden: Annotated[
        bool, Option("--drop-forbidden", help="Leave out demonstrations that break a rule.")
    ] = False,
    history: Annotated[
        int | None,
        Option(min=1, metavar="K", help="Also see the last K - 1 states and actions."),
    ] = None,
    updates_per_step: Annotated[
        float | None, Option(min=0, help="How much the solver computes for each simulator step.")
    ] = None,
    act: Annotated[str | None, Option(help="How the policy acts: auto, greedy or sample.")] = None,
    action_delay: Annotated[
        int | None, Option(min=0, help="The teacher's reaction time, in steps.")
    ] = None,
    action_repeat: Annotated[
        int | None, Option(min=1, help="Decide once in this many steps, and hold the action.")
    ] = None,
    max_steps: Annotated[int | None, Option(min=0, help="Simulator steps for training.")] = None,
    max_seconds: Annotated[float | None, Option(min=0, help="Seconds, judging included.")] = None,
    eval_episodes: Annotated[
        int | None, Option(min=0, help="Episodes on which to judge each policy.")
    ] = None,
    env_option: EnvOptions = None,
    horizon: Horizon = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="RUN", help="By default a new one in runs/.")
    ] = None,
    seed: Seed = 0,
    simulator: Address = None,
    workers: Workers = 1,
    timeout: Timeout = REPLY_SECONDS,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Learn a policy from demonstrations and a shaping reward."""
    import shail
    from shail.simulation.launch import Launch

    options = parse_pairs("--env-option", env_option)
    choices = {
        "shaping": name_or_code(shaping),
        "score": score,
        "expert": name_or_code(expert),
        "slack": slack,
        "reference": reference,
        "features": features,
        "policy": policy,
        "leaves": leaves,
        "never": never or None,
        "drop_forbidden": drop_forbidden or None,
        "history": history,
        "updates_per_step": updates_per_step,
        "act": act,
        "action_delay": action_delay,
        "action_repeat": action_repeat,
        "any_units": any_units or None,
    }
    earlier = shail.load_run(start_from) if start_from else None
    if earlier:
        from shail_cli.inheriting import inherited_choices, inherited_horizon, inherited_options

        choices = inherited_choices(earlier.settings, choices)
        options = inherited_options(earlier.settings, options)
        horizon = inherited_horizon(earlier.settings, horizon)
    given = {name: value for name, value in choices.items() if value is not None}

    with Launch([env], simulator, timeout, options, workers) as launch:
        with heavy_imports():
            from shail.runs.interrupts import Interrupted, Unfinished
            from shail.runs.progress import Progress
            from shail.runs.run import require_room
            from shail_cli.delivery import deliver, new_folder
            from shail_cli.loading import read_demonstrations
            from shail_cli.progress import showing, training_status

        require_room(output or new_folder(env), force)
        progress = Progress("starting the simulator")
        try:
            with showing(lambda: training_status(progress)):
                sim = shail.Simulator(launch, env, options, horizon)
                progress.stage = "getting demonstrations"
                kept = earlier.demonstrations if earlier else None
                read = partial(read_demonstrations, sheet=sheet, skip_incomplete=skip_incomplete)
                examples = read(demos, sim, columns, pairs, like=kept)
                if not examples and (pairs or not earlier):
                    examples = sim.demonstrate(pairs or 100, given.get("expert"), seed)
                if kept:
                    examples = kept.extended(examples)
                assert examples
                run = shail.train(
                    sim,
                    examples,
                    **given,
                    ask=ask,
                    test_demos=read(test_demos, sim, columns, like=examples),
                    method=name_or_code(method),
                    max_steps=max_steps,
                    max_seconds=max_seconds,
                    eval_episodes=eval_episodes,
                    start_from=earlier,
                    seed=seed,
                    progress=progress,
                )
        except (Interrupted, Unfinished) as stop:
            deliver(stop.run, output, force, as_json)
            if isinstance(stop, Interrupted):
                raise Exit(130) from None
            raise
    deliver(run, output, force, as_json)
