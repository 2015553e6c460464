import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from shail_cli.options import (
    Address,
    Env,
    EnvOptions,
    Force,
    Horizon,
    Json,
    Seed,
    Timeout,
    parse_pairs,
)
from shail_protocol import REPLY_SECONDS
from shail_protocol.errors import ShailError

if TYPE_CHECKING:
    from shail.simulation.simulator import Simulator
    from shail_viewer.recording_file import RecordingFile


def record(
    env: Env,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.csv", help="Where to write.")],
    append: Annotated[bool, Option("--append", help="Add to the file if it exists.")] = False,
    correct: Annotated[
        Path | None,
        Option(metavar="RUN", help="Let this run's policy play, and take over where it errs."),
    ] = None,
    keys: Annotated[
        str | None,
        Option(
            metavar="NAME=KEY,...",
            help="Your own keys: left=a,right=d for actions, or steer=a/d,fire=space for parts.",
        ),
    ] = None,
    idle: Annotated[
        str | None,
        Option(
            metavar="ACTION|PART=VALUE,...",
            help="What to take while no key is down. With last, it stays as it was left.",
        ),
    ] = None,
    ranges: Annotated[
        str | None,
        Option("--range", metavar="PART=LOW:HIGH,...", help="How far the controls move a number."),
    ] = None,
    speed: Annotated[float | None, Option(help="Steps a second, from 0.5 to 60.")] = None,
    turns: Annotated[
        bool, Option("--turns", "--turn-by-turn", help="Wait for a key at every step.")
    ] = False,
    env_option: EnvOptions = None,
    horizon: Horizon = None,
    seed: Seed = 0,
    simulator: Address = None,
    timeout: Timeout = REPLY_SECONDS,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Demonstrate with keys, the mouse or a gamepad, and write the pairs to a CSV file."""
    import shail
    from shail.common.arguments import number
    from shail_viewer.correcting import Correcting, CorrectionRecorder
    from shail_viewer.recorder import Recorder, connect_with_pictures
    from shail_viewer.recording_file import RecordingFile
    from shail_viewer.teaching import FASTEST, SLOWEST, Teaching
    from shail_viewer.teaching_window import teach
    from shail_viewer.window import require_display

    options = parse_pairs("--env-option", env_option)
    run = shail.load_run(correct) if correct else None
    if run:
        from shail_cli.inheriting import inherited_horizon, inherited_options

        options = inherited_options(run.settings, options)
        horizon = inherited_horizon(run.settings, horizon)
    if speed is not None:
        number("--speed", speed, SLOWEST, FASTEST)
    require_display("Record on a machine with a screen: --simulator reaches a distant simulator.")
    with (
        connect_with_pictures(env, simulator, options, horizon, timeout) as sim,
        sim.play() as play,
    ):
        if sim.environment.candidates:
            raise ShailError(
                f"{sim.environment.name} offers lists of candidates, and keys cannot pick from "
                "those. Give `shail train` a log with a row for each candidate instead."
            )
        recording = RecordingFile(output, sim, append, force)
        flags = keys, idle, speed, turns, ranges
        teaching: Teaching
        if run:
            from shail.runs.evaluation import playable_policy

            policy = playable_policy(sim, run, None)
            teaching = Correcting.of(CorrectionRecorder(sim, play, recording, seed, policy), *flags)
        else:
            teaching = Teaching.of(Recorder(sim, play, recording, seed), *flags)
        try:
            teach(teaching)
        except KeyboardInterrupt:
            raise Exit(130) from None
        finally:
            command = _train_command(sim, recording.path, simulator, horizon, correct)
            _print_outcome(sim, recording, command, as_json)


def _train_command(
    sim: Simulator, file: Path, address: str | None, horizon: int | None, run: Path | None = None
) -> str:
    words = ["shail", "train", sim.environment.name, "--demos", str(file)]
    words += ["--from", str(run)] if run else []
    for key, value in sim.options.items():
        words += ["--env-option", f"{key}={value}"]
    words += ["--horizon", str(horizon)] if horizon else []
    words += ["--simulator", address] if address else []
    words += [] if sim.environment.shapings or run else ["--shaping", "EXPRESSION"]
    return shlex.join(words)


def _print_outcome(sim: Simulator, recording: RecordingFile, command: str, as_json: bool) -> None:
    from shail.common.formatting import counted
    from shail_cli.output import print_json, say

    total = recording.earlier_pairs + recording.pairs
    if as_json:
        counts = {"episodes": recording.episodes, "pairs": recording.pairs, "pairs_in_file": total}
        place = {"env": sim.environment.name, "file": str(recording.path)}
        print_json(place | counts | {"train_command": command if total else None})
    elif not recording.pairs:
        say(f"Nothing was recorded, so {recording.replaces or recording.path} is untouched.")
    else:
        if recording.replaces:
            say(f"The recording was cut short, so {recording.replaces} was not replaced.")
        elif recording.path != recording.given:
            say(f"Another program wrote to {recording.given}, so the recording is beside it.")
        in_all = f", which now holds {total:,}" if recording.earlier_pairs else ""
        pairs = counted(recording.pairs, "pair")
        say(f"Wrote {pairs} to {recording.path}{in_all}. Train on them with:")
        say(f"  {command}")
        if command.endswith("--shaping EXPRESSION"):
            say("EXPRESSION is your rule of thumb: `shail describe` lists what it can use.")
