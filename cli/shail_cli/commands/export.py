from pathlib import Path
from typing import Annotated

from typer import Option

from shail_cli.options import Force, Json, RunFolder
from shail_protocol.errors import ShailError


def export(
    run: RunFolder,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.onnx", help="Where to write.")],
    precision: Annotated[
        str, Option(help="mixed (float32 in and out, float64 inside), float32 or float64.")
    ] = "mixed",
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write a run's policy as an ONNX model."""
    from shail.export import export_onnx
    from shail.policies.policy import load_policy
    from shail.settings import load_settings
    from shail_cli.output import print_json, say

    if output.suffix.lower() != ".onnx":
        raise ShailError(f"{output} would hold an ONNX model. Give a name that ends in .onnx.")
    policy = load_policy(run)
    environment = load_settings(run if run.is_dir() else run.parent).environment
    export_onnx(policy, output, legal=environment.legal, precision=precision, force=force)

    inputs, outputs = environment.observed, ("action", "probabilities")
    if as_json:
        acting = {"sample": policy.sample, "repeat": policy.repeat}
        print_json({"file": str(output), "inputs": inputs, "outputs": outputs, **acting})
        return
    say(f"Wrote {output}, from {' and '.join(inputs)} to {' and '.join(outputs)}.")
    if policy.sample:
        say("This policy draws its actions: draw from `probabilities`, and ignore `action`.")
    if policy.repeat > 1:
        say(f"Hold each of this policy's actions for {policy.repeat} steps.")
