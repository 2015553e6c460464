"""policy.json. `docs/formats.md` gives its two versions."""

from pathlib import Path

import numpy as np
from msgspec import Struct

from shail.common.storage import PathLike, read_json, to_json
from shail.policies.feature_maps import Array, FeatureMap
from shail.policies.models import LinearModel, Model
from shail.policies.policy import Policy
from shail_protocol.actions import ActionSpace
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
    masked: bool = False


class _General(Struct, kw_only=True):
    format_version: int = 2
    features: tuple[Feature, ...]
    action_space: ActionSpace
    model: Model
    sample: bool
    repeat: int
    history: int
    masked: bool
    spreads: tuple[float, ...]


class _Version(Struct):
    format_version: int


def save_policy(path: Path, policy: Policy) -> None:
    is_table = policy.action_space.is_single_choice and policy.model.kind == "linear"
    record = _Table if is_table and policy.history == 1 else _General
    fields = {name: getattr(policy, name) for name in record.__struct_fields__[1:]}
    path.write_bytes(to_json(record(**fields)) + b"\n")


def load_policy(path: PathLike) -> Policy:
    """The policy of a run folder, or of a `policy.json` taken out of one."""
    path = Path(path) / "policy.json" if Path(path).is_dir() else Path(path)
    try:
        if read_json(path, _Version).format_version == 1:
            table = read_json(path, _Table)
            space = ActionSpace.of_choices(table.actions, table.first_action)
            model = LinearModel(table.feature_map, table.weights)
            return Policy(table.features, space, model, table.sample, table.repeat, 1, table.masked)
        found = read_json(path, _General)
        acting = found.sample, found.repeat, found.history, found.masked, np.array(found.spreads)
        return Policy(found.features, found.action_space, found.model, *acting)
    except (ValueError, IndexError) as error:
        raise ShailError(
            f"{path} is damaged, or is not shail's: {error}. Restore it, or train again."
        ) from None
