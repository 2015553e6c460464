import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from shail_cli.imports import heavy_imports
from shail_cli.options import (
    Address,
    EnvOptions,
    Force,
    Horizon,
    Json,
    RunFolder,
    Seed,
    Timeout,
    parse_pairs,
)
from shail_protocol import REPLY_SECONDS


def ask(
    folder: RunFolder,
    count: Annotated[int, Option("--questions", "-n", min=1, help="How many, at most.")] = 20,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE.csv", help="The page goes beside it.")
    ] = Path("questions.csv"),
    env: Annotated[str | None, Option(help="The environment. By default the run's own.")] = None,
    env_option: EnvOptions = None,
    horizon: Horizon = None,
    seed: Seed = 0,
    simulator: Address = None,
    timeout: Timeout = REPLY_SECONDS,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write the states in which a person's answer would help a run's policy most."""
    with heavy_imports():
        import shail
        from shail.asking.questions import require_room_for_questions
        from shail.common.formatting import counted
        from shail.common.storage import refuse_to_overwrite
        from shail_cli.inheriting import inherited_environment, inherited_horizon, inherited_options
        from shail_cli.output import print_json, say
        from shail_cli.progress import showing
        from shail_viewer.questions_page import save_page
        from shail_viewer.recorder import connect_with_pictures

    run = shail.load_run(folder)
    require_room_for_questions(output, force)
    refuse_to_overwrite(page := output.with_suffix(".html"), force)
    name = env or inherited_environment(run.settings, simulator)
    options = inherited_options(run.settings, parse_pairs("--env-option", env_option))
    horizon = inherited_horizon(run.settings, horizon)
    with (
        showing(lambda: "choosing questions"),
        connect_with_pictures(name, simulator, options, horizon, timeout) as sim,
    ):
        questions = shail.ask(sim, run, count, seed=seed)
        save_page(page, output, sim, questions)
        questions.save(output, force)

    words = ["shail", "train", name, "--from", str(folder), "--demos", str(output)]
    words += [word for option in env_option or () for word in ("--env-option", option)]
    words += ["--method", "il"] if run.settings.method == "il" else []
    words += ["--simulator", simulator] if simulator else []
    words += [] if run.settings.shaping else ["--shaping", "module:function"]
    command = shlex.join(words)
    if as_json:
        files = {"file": str(output), "page": str(page)}
        print_json({"questions": len(questions), **files, "train_command": command})
        return
    say(f"Wrote {counted(len(questions), 'question')} to {output}. {page} shows each state.")
    if len(questions) < count:
        say("The policy reached no other state that has a choice and lacks a label.")
    say("Answer those that you can, leave the others blank, and train on:")
    say(f"  {command}")
