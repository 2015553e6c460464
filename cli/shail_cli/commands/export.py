from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from shail_cli.options import Force, Json, RunFolder
from shail_protocol.errors import ShailError

if TYPE_CHECKING:
    from shail.export import Exported
    from shail.policies.policy import Policy


def export(
    run: RunFolder,
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A name that ends in .onnx. For a tree also .txt, .py or .sql.",
        ),
    ],
    precision: Annotated[
        str,
        Option(
            help="mixed (float32 in and out, float64 inside), float32 or float64. "
            "auto is mixed if that acts as the policy does, and else float64."
        ),
    ] = "auto",
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write a run's policy as a checked ONNX model, or a tree as words, Python or SQL."""
    from shail.export import TEXTS, export_onnx, export_text
    from shail.policies.files import load_policy
    from shail.runs.run import holds_run, load_run
    from shail_cli.output import print_json, say

    if output.suffix.lower() in TEXTS:
        if precision != "auto":
            raise ShailError("--precision is for ONNX, and text keeps every digit. Leave it out.")
        export_text(load_policy(run), output, force=force)
        if as_json:
            print_json({"file": str(output)})
        else:
            say(f"Wrote {output}.")
        return
    if output.suffix.lower() != ".onnx":
        raise ShailError(
            f"{output} names no format. Give a name that ends in .onnx, or for a tree in "
            ".txt, .py or .sql."
        )
    policy, folder = load_policy(run), run if run.is_dir() else run.parent
    is_own = holds_run(folder) and (
        run.is_dir() or run.name in ("policy.json", "il.json", "source.json")
    )
    source = replace(load_run(folder), policy=policy) if is_own else policy
    done = export_onnx(source, output, precision=precision, force=force)
    if as_json:
        acting = {"sample": policy.sample, "repeat": policy.repeat, "history": policy.history}
        print_json({"file": str(output), **done._asdict(), **acting})
    else:
        _describe(output, policy, done, "the run's states" if is_own else "made-up states")


def _describe(output: Path, policy: Policy, done: Exported, states: str) -> None:
    from shail.export import PRECISIONS
    from shail_cli.output import say

    say(f"Wrote {output}, from {' and '.join(done.inputs)} to {' and '.join(done.outputs)}.")
    checked = f"It takes {PRECISIONS[done.precision][0]}. Checked on {states}, it acts"
    if done.disagreements:
        say(
            f"{checked} otherwise than the policy in {done.disagreements:,} of {done.states:,}. "
            "Leave out --precision for one that agrees."
        )
    else:
        say(f"{checked} as the policy does in all {done.states:,}.")
    if policy.sample and len(policy.action_space.numbers) and "means" not in done.outputs:
        say("This policy draws its numbers, and the model gives only the likeliest.")
    elif policy.sample:
        sources = " and ".join(f"`{name}`" for name in done.outputs[1:])
        say(f"This policy draws its actions: draw from {sources}, and ignore `action`.")
    if policy.history > 1:
        say("`history` holds each earlier state and action, newest first. Start it as NaN.")
    if policy.repeat > 1:
        say(f"Hold each of this policy's actions for {policy.repeat} steps.")
