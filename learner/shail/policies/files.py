"""policy.json. `docs/formats.md` gives its two versions."""

from pathlib import Path

import numpy as np
from msgspec import Struct, json

from shail.common.storage import PathLike, format_version_of, read_json, to_json
from shail.policies.feature_maps import Array, FeatureMap
from shail.policies.gates import Gate
from shail.policies.models import LinearModel, Model
from shail.policies.policy import Policy
from shail_protocol.actions import CANDIDATE_PLACES, ActionSpace
from shail_protocol.environment import Feature
from shail_protocol.errors import ShailError


class _Table(Struct, kw_only=True):
    """A linear policy over one choice, which programs in any language read as a table."""

    format_version: int = 1
    features: tuple[Feature, ...]
    actions: tuple[str, ...]
    first_action: int
    feature_map: FeatureMap
    weights: Array
    sample: bool = False
    repeat: int = 1
    masked: bool | None = None
    ranges: Array | None = None


class _General(Struct, kw_only=True):
    format_version: int = 2
    features: tuple[Feature, ...]
    action_space: ActionSpace | None
    """None with candidates."""
    model: Model
    sample: bool
    repeat: int
    history: int
    masked: bool
    spreads: Array
    ranges: Array | None = None
    never: tuple[str, ...] = ()
    gates: tuple[Gate, ...] = ()
    candidates: tuple[Feature, ...] = ()


class _Task(Struct):
    legal: bool = False


class _Settings(Struct):
    environment: _Task


class _Version(Struct):
    format_version: int


def save_policy(path: Path, policy: Policy) -> None:
    is_table = policy.action_space.is_single_choice and policy.model.kind == "linear"
    is_table &= policy.history == 1 and not (policy.never or policy.candidates)
    record = _Table if is_table else _General
    fields = {name: getattr(policy, name) for name in record.__struct_fields__[1:]}
    if policy.candidates:
        fields["action_space"] = None
    path.write_bytes(json.format(to_json(record(**fields)), indent=0) + b"\n")


def load_policy(path: PathLike) -> Policy:
    """The policy of a run folder, or of a `policy.json` taken out of one."""
    path = Path(path) / "policy.json" if Path(path).is_dir() else Path(path)
    try:
        is_table = read_json(path, _Version).format_version == 1
        found = _of_table(path) if is_table else read_json(path, _General)
        if found.ranges is not None and found.ranges.shape != (2, len(found.features)):
            raise ValueError("the ranges do not fit the features")
        if bool(found.candidates) == bool(found.action_space):
            raise ValueError("it needs either candidates or an action_space")
        found.action_space = found.action_space or CANDIDATE_PLACES
        policy = Policy(**{name: getattr(found, name) for name in found.__struct_fields__[1:]})
        _ = policy.rules  # A damaged rule should show now, and not at the first decision.
        return policy
    except (ValueError, TypeError, IndexError) as error:
        raise ShailError(
            f"{path} is damaged, or is not shail's: {error}. Restore it, or train again."
        ) from None


def _of_table(path: Path) -> _General:
    table = read_json(path, _Table)
    return _General(
        features=table.features,
        action_space=ActionSpace.of_choices(table.actions, table.first_action),
        model=LinearModel(table.feature_map, table.weights),
        sample=table.sample,
        repeat=table.repeat,
        history=1,
        masked=_run_had_masks(path) if table.masked is None else table.masked,
        spreads=np.zeros(0),
        ranges=table.ranges,
    )


def _run_had_masks(path: Path) -> bool:
    """For a file that does not say so itself."""
    settings = path.with_name("settings.json")
    return bool(format_version_of(settings)) and read_json(settings, _Settings).environment.legal
