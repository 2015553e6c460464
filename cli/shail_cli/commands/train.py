import re
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from shail_cli.options import (
    Address,
    Env,
    EnvOptions,
    Expert,
    Force,
    Json,
    Seed,
    Timeout,
    parse_pairs,
)
from shail_protocol import REPLY_SECONDS
from shail_protocol.errors import ShailError

if TYPE_CHECKING:
    from shail.run import Run
    from shail.training import Progress

_USUAL_STEPS = 100_000
"""What the default solver tends to take, for an estimate of the time left."""


def train(
    env: Env,
    demos: Annotated[
        Path | None, Option(metavar="FILE", help="Your demonstrations. Else --expert gives some.")
    ] = None,
    expert: Expert = None,
    pairs: Annotated[
        int | None, Option(min=1, help="How many pairs: 100 of an expert, or all of a file.")
    ] = None,
    shaping: Annotated[
        str | None,
        Option(metavar="NAME|EXPRESSION", help="The rule of thumb. By default the simulator's."),
    ] = None,
    score: Annotated[
        str | None, Option(metavar="EXPRESSION", help="What to report. Training never sees it.")
    ] = None,
    method: Annotated[str, Option(help="shail, or il for cloning alone.")] = "shail",
    slack: Annotated[float, Option(help="How far L may fall below its best, a pair.")] = 0.01,
    reference: Annotated[
        str, Option(help="The fit that sets the floor: auto, max-likelihood or cross-validated.")
    ] = "auto",
    features: Annotated[str, Option(help="The feature map: linear, poly2 or rbf.")] = "linear",
    max_steps: Annotated[int | None, Option(min=0, help="Simulator steps for training.")] = None,
    max_seconds: Annotated[float | None, Option(min=0, help="Seconds, judging included.")] = None,
    eval_episodes: Annotated[
        int | None, Option(min=0, help="Episodes on which to judge each policy.")
    ] = None,
    env_option: EnvOptions = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="RUN", help="By default a new one in runs/.")
    ] = None,
    seed: Seed = 0,
    simulator: Address = None,
    timeout: Timeout = REPLY_SECONDS,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Learn a policy from demonstrations and a shaping reward."""
    from shail.launch import Launch

    with Launch([env], simulator, timeout) as launch:
        import shail
        from shail.interrupts import Interrupted, Unfinished
        from shail.run import require_room
        from shail.training import Progress
        from shail_cli.output import showing

        require_room(output or _new_folder(env), force)
        progress = Progress("starting the simulator")
        try:
            with showing(lambda: _status(progress)):
                sim = shail.Simulator(launch, env, parse_pairs("--env-option", env_option))
                progress.stage = "getting demonstrations"
                if demos:
                    examples = shail.load_demonstrations(demos, sim)
                    if pairs and pairs > len(examples):
                        raise ShailError(f"There are only {len(examples)} pairs. Lower --pairs.")
                    examples = examples[:pairs] if pairs else examples
                else:
                    examples = sim.demonstrate(pairs or 100, expert, seed)
                run = shail.train(
                    sim,
                    examples,
                    shaping,
                    score=score,
                    expert=expert,
                    method=method,
                    slack=slack,
                    reference=reference,
                    features=features,
                    max_steps=max_steps,
                    max_seconds=max_seconds,
                    eval_episodes=eval_episodes,
                    seed=seed,
                    progress=progress,
                )
        except (Interrupted, Unfinished) as stop:
            _deliver(stop.run, output, force, as_json)
            if isinstance(stop, Interrupted):
                raise Exit(130) from None
            raise
    _deliver(run, output, force, as_json)


def _status(progress: "Progress") -> str:
    from shail_cli.output import pace

    if progress.interrupted:
        return "finishing the fit, to have a policy to save; Ctrl-C again gives up"
    if progress.stage != "searching":
        return progress.stage + pace(progress.budget)
    value = "" if progress.value is None else f", shaping value {progress.value:.4g}"
    return progress.stage + pace(progress.budget, _USUAL_STEPS) + value


def _new_folder(env: str) -> Path:
    name = re.sub(r"[^\w-]+", "-", env)
    return next(path for n in count(1) if not (path := Path("runs", f"{name}-{n}")).exists())


def _deliver(run: "Run", output: Path | None, force: bool, as_json: bool) -> None:
    from shail.storage import versioned
    from shail_cli.output import err, out, print_json, print_results, say

    summary = run.summary
    folder = output or _new_folder(summary.env)
    run.save(folder, force)
    if as_json:
        print_json(versioned(summary))
    else:
        say(f"{summary.env}, {summary.pairs:,} pairs, shaping {summary.shaping}")
        results = {"expert": summary.results["expert"]} if run.settings.expert else {}
        results["cloning"] = summary.results["il"]
        if summary.method != "il":
            results[summary.method.replace("shail", "SHAIL")] = summary.results["policy"]
        print_results(results)
        if summary.shaping_is_score:
            say("The score is the shaping reward itself, which training saw.")
        say(
            f"Log-likelihood {summary.log_likelihood:.4g} is "
            f"{'at or above' if summary.feasible else 'below'} the floor, {summary.floor:.4g}."
        )
        say(
            f"{summary.simulator_steps:,} simulator steps, {summary.seconds:.1f} s, "
            f"stopped by: {summary.stopped_by}."
        )
    say(f"Saved in {folder}", err if as_json else out)
