"""The few whole episodes that a run keeps for the viewer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np

from shail.storage import FORMAT_VERSION, require_known_version
from shail_protocol.episodes import Floats, Rollouts
from shail_protocol.errors import ShailError


@dataclass(frozen=True)
class Replay:
    rollouts: Rollouts
    rewards: dict[str, Floats]
    """`shaping` and, where there is one, `score`: a number for each step."""


def save_replays(path: Path, replays: dict[str, Replay]) -> None:
    arrays: dict[str, Any] = {"format_version": FORMAT_VERSION}
    for who, replay in replays.items():
        rollouts = replay.rollouts
        for name in "lengths", "endings", "actions":
            arrays[f"{who}/{name}"] = getattr(rollouts, name)
        arrays |= {f"{who}/columns/{name}": array for name, array in rollouts.columns.items()}
        arrays |= {f"{who}/rewards/{name}": array for name, array in replay.rewards.items()}
    np.savez_compressed(path, **arrays)


def load_replays(path: Path) -> dict[str, Replay]:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            require_known_version(path, int(archive["format_version"]))
            arrays = dict(archive)

        def under(prefix: str) -> dict[str, Any]:
            return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}

        replays = {}
        for who in (
            key.removesuffix("/lengths") for key in arrays if key.split("/")[1:] == ["lengths"]
        ):
            own, columns = under(f"{who}/"), under(f"{who}/columns/")
            rollouts = Rollouts(own["lengths"], own["endings"], columns, own["actions"])
            replays[who] = Replay(rollouts, under(f"{who}/rewards/"))
        return replays
    except (OSError, EOFError, ValueError, TypeError, KeyError, BadZipFile, ZlibError) as error:
        raise ShailError(
            f"{path} is missing or damaged: {error}. Restore it, or train again."
        ) from None
