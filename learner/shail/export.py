"""Write a policy as an ONNX model that has been checked to act as it does, or a tree as text."""

from pathlib import Path
from typing import NamedTuple

from shail.common.storage import PathLike, refuse_to_overwrite, staged
from shail.policies.policy import Policy
from shail.policies.texts.branches import Reading
from shail.policies.texts.plain import as_plain_text
from shail.policies.texts.python import as_python
from shail.policies.texts.sql import as_sql
from shail.runs.record import RunRecord
from shail_protocol.errors import ShailError, UnknownNameError

PRECISIONS = {
    "mixed": ("float32", "float64"),
    "float32": ("float32", "float32"),
    "float64": ("float64", "float64"),
}
"""The type of the real inputs and outputs, and that of the arithmetic."""


TEXTS = {".txt": as_plain_text, ".py": as_python, ".sql": as_sql}


class Exported(NamedTuple):
    inputs: list[str]
    outputs: list[str]
    precision: str
    states: int
    """How many the model was checked on."""
    disagreements: int
    """In how many of them it does not act as the policy does. With `auto`, none."""


def export_onnx(
    policy: Policy | RunRecord,
    path: PathLike,
    *,
    legal: bool = False,
    precision: str = "auto",
    force: bool = False,
) -> Exported:
    """`docs/deploying.md` lists the model's inputs and outputs.

    Given a run, the model is checked on its states. Given a policy alone, it is checked on states
    within the ranges of its demonstrations. `auto` is `mixed` if that agrees in every state, and
    else `float64`. `legal` adds that input, which a policy that was trained with it always has.
    """
    # Here, since text needs no `onnx` extra.
    from shail.policies.onnx_check import Check, made_up_pairs
    from shail.policies.onnx_model import onnx_model

    if precision not in ("auto", *PRECISIONS):
        raise UnknownNameError.among("precision", precision, ["auto", *PRECISIONS])
    refuse_to_overwrite(Path(path), force)
    if isinstance(policy, RunRecord):
        pairs = policy.decisions()
        policy = policy.policy
    else:
        pairs = made_up_pairs(policy)
    if policy.never and precision == "float32":
        raise ShailError(
            "In float32, rounding could let this policy break a hard rule. Use --precision mixed, "
            "which also takes and gives float32."
        )
    legal = policy.masked or bool(policy.candidates) or (legal and policy.action_space.logits > 0)
    check = Check.on(policy, pairs, legal)
    for tried in ("mixed", "float64") if precision == "auto" else (precision,):
        outer, inner = PRECISIONS[tried]
        model = onnx_model(policy, legal, outer, inner)
        if not (disagreements := check.disagreements(model, outer)):
            break
    if disagreements and precision == "auto":
        raise ShailError(
            f"Even in float64, rounding changes this policy's action in {disagreements:,} of "
            f"{len(check):,} states. Give it features of a smaller size, such as the time since "
            "the start, or pass --precision float64 to export it all the same."
        )
    with staged(Path(path)) as draft:
        draft.write_bytes(model.SerializeToString())
    inputs, outputs = ([v.name for v in side] for side in (model.graph.input, model.graph.output))
    return Exported(inputs, outputs, tried, len(check), disagreements)


def export_text(policy: Policy | RunRecord, path: PathLike, *, force: bool = False) -> None:
    """Write a tree and its hard rules as the name's ending says: .txt, .py or .sql."""
    path, policy = Path(path), policy.policy if isinstance(policy, RunRecord) else policy
    if (suffix := path.suffix.lower()) not in TEXTS:
        raise UnknownNameError.among("ending for a tree's text", suffix, TEXTS)
    reading = Reading(policy)
    if policy.history > 1 and suffix != ".txt":
        raise ShailError(
            f"This tree remembers its last states, and {suffix} takes one at a time. "
            "Export it as .onnx or .txt."
        )
    refuse_to_overwrite(path, force)
    text = TEXTS[suffix](reading)
    with staged(path) as draft:
        draft.write_text(text, "utf-8")
