"""The few whole episodes that a run keeps for the viewer."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from shail.common.storage import require_known_version
from shail_protocol.environment import Environment
from shail_protocol.episodes import Columns, Floats, Rollouts
from shail_protocol.errors import LimitError, ShailError

PLAYERS = ("policy", "il", "expert")
SOURCE = "source"
"""A further player, where the policy is a tree: the one that it came from."""
MOST_BYTES = 2**31
"""What the arrays of one file may unpack to. Frames stay packed."""
_MOST_FRAME_BYTES = 2**28
_DAMAGE = (OSError, EOFError, ValueError, TypeError, LookupError, MemoryError, RuntimeError)


@dataclass(frozen=True)
class Replay:
    rollouts: Rollouts
    rewards: dict[str, Floats]
    """`shaping` and, where there is one, `score`: a number for each step."""
    numbers: tuple[int, ...] = ()
    """Of each episode among those that were measured, from 1. By default they are the first."""

    def __post_init__(self) -> None:
        if not self.numbers:
            object.__setattr__(self, "numbers", tuple(range(1, len(self.rollouts) + 1)))


@dataclass(frozen=True)
class PackedFrames:
    """A `frame` column whose pictures stay compressed until one is asked for.

    Unpacked, one episode of a Gymnasium environment can take hundreds of megabytes.
    """

    data: NDArray[np.uint8]
    spans: NDArray[np.int64]  # (frames, 2): where each starts and ends in the data.
    frame_shape: NDArray[np.int64]

    @classmethod
    def of(cls, frames: Any) -> PackedFrames:
        packs = [zlib.compress(np.asarray(frame, np.uint8).tobytes(), 1) for frame in frames]
        edges = np.cumsum([0, *map(len, packs)])
        data = np.frombuffer(b"".join(packs), np.uint8)
        return cls(data, np.column_stack([edges[:-1], edges[1:]]), np.array(frames.shape[1:]))

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.frame_shape.tolist())

    def __len__(self) -> int:
        return len(self.spans)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array([self[row] for row in range(len(self))], dtype)

    def __getitem__(self, rows: int | slice) -> Any:
        if isinstance(rows, slice):
            return PackedFrames(self.data, self.spans[rows], self.frame_shape)
        try:
            packed = self.data[slice(*self.spans[rows])].tobytes()
            pixels = zlib.decompressobj().decompress(packed, _MOST_FRAME_BYTES)
            return np.frombuffer(pixels, np.uint8).reshape(self.shape[1:])
        except zlib.error, ValueError, TypeError:
            raise ShailError(
                "A frame of this run is damaged. Restore it, or train again."
            ) from None


def save_replays(path: Path, replays: dict[str, Replay]) -> None:
    has_parts = any(np.asarray(replay.rollouts.actions).ndim > 1 for replay in replays.values())
    has_lists = any("candidates" in replay.rollouts.columns for replay in replays.values())
    arrays: dict[str, Any] = {"format_version": 2 if has_parts or has_lists else 1}
    for who, replay in replays.items():
        own = arrays_of(replay.rollouts) | {"numbers": np.array(replay.numbers)}
        own |= {f"rewards/{name}": array for name, array in replay.rewards.items()}
        arrays |= {f"{who}/{name}": array for name, array in own.items()}
    np.savez_compressed(path, **arrays)


def load_replays(path: Path, environment: Environment) -> dict[str, Replay]:
    with reading(path, "Restore it, or train again.") as archive:
        players = {who: _under(f"{who}/", archive) for who in (*PLAYERS, SOURCE)}
        replays = {who: _assemble(own) for who, own in players.items() if own}
        for who, replay in replays.items():
            faults = chain(faults_of(replay.rollouts, environment), _reward_faults(replay))
            if fault := next(faults, None):
                raise ValueError(f"the episodes of {who} {fault}")
    return replays


@contextmanager
def reading(path: Path, remedy: str) -> Iterator[Any]:
    """An archive of episodes. Whatever goes wrong inside is taken for damage to it."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            assert archive.zip
            if sum(member.file_size for member in archive.zip.infolist()) > MOST_BYTES:
                raise LimitError(
                    f"{path} unpacks to more than {MOST_BYTES:,} bytes. "
                    "Train again with a shorter --horizon."
                )
            require_known_version(path, int(archive["format_version"]))
            yield archive
    except (*_DAMAGE, BadZipFile, zlib.error) as error:
        raise ShailError(
            f"{path} is missing, damaged or from another run: {error}. {remedy}"
        ) from None


def arrays_of(rollouts: Rollouts) -> dict[str, Any]:
    """By their keys in an archive."""
    arrays = {name: getattr(rollouts, name) for name in ("lengths", "endings", "actions")}
    columns = dict(rollouts.columns)
    if "frame" in columns:
        packed = PackedFrames.of(columns.pop("frame"))
        arrays |= {f"frames/{name}": array for name, array in vars(packed).items()}
    return arrays | {f"columns/{name}": array for name, array in columns.items()}


def rollouts_of(arrays: Any) -> Rollouts:
    columns = _under("columns/", arrays)
    if frames := _under("frames/", arrays):
        columns["frame"] = PackedFrames(**frames)
    return Rollouts(arrays["lengths"], arrays["endings"], columns, arrays["actions"])


def _under(prefix: str, arrays: Any) -> dict[str, Any]:
    return {k.removeprefix(prefix): np.asarray(arrays[k]) for k in arrays if k.startswith(prefix)}


def _assemble(own: dict[str, Any]) -> Replay:
    numbers = tuple(map(int, own.get("numbers", ())))
    return Replay(rollouts_of(own), _under("rewards/", own), numbers)


def _reward_faults(replay: Replay) -> Iterator[str]:
    if not len(replay.rollouts) == len(replay.numbers) == len(set(replay.numbers)):
        yield "lack a number each"
    if "shaping" not in replay.rewards:
        yield "lack their shaping rewards"
    if any(array.shape != (replay.rollouts.steps,) for array in replay.rewards.values()):
        yield "lack a reward for each step"
    yield from _infinities(replay.rewards)


def faults_of(rollouts: Rollouts, environment: Environment) -> Iterator[str]:
    """What keeps these from being episodes of the environment. Each check relies on the last."""
    actions = np.asarray(rollouts.actions)
    lengths, columns, space = rollouts.lengths, rollouts.columns, environment.action_space
    counts = lengths, rollouts.endings, *([actions] if space.is_single_choice else [])
    if any(array.dtype.kind not in "iu" or array.ndim != 1 for array in counts):
        yield "are not counted in whole numbers"
    if lengths.min(initial=1) < 1 or not 0 < len(lengths) == len(rollouts.endings):
        yield "have impossible lengths"
    if actions.shape != (rollouts.steps, *space.shape):
        yield "lack an action for each step"
    if not space.allows(actions).all():
        yield f"have actions that {environment.name} lacks"

    rows = rollouts.steps + len(lengths)
    widths: dict[str, tuple[int, ...]] = {
        "features": (len(environment.features),),
        "legal": (space.logits,),
    }
    if environment.candidates:
        longest = max((*np.shape(columns.get("legal", ()))[1:2], actions.max() + 1))
        widths |= {"legal": (longest,), "candidates": (longest, len(environment.candidates))}
    for name in (*environment.observed, *columns):
        shape = columns[name].shape if name in columns else ()
        if shape[:1] != (rows,) or (name in widths and shape != (rows, *widths[name])):
            yield f"have no {name} column that fits {environment.name}"
    yield from _infinities(columns)


def _infinities(arrays: Columns) -> Iterator[str]:
    for name, array in arrays.items():
        if name != "frame" and not np.isfinite(array).all():
            yield f"have a {name} that is not a finite number"
