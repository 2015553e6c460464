"""The latest episodes of a training, kept so that the next one can continue from them."""

from pathlib import Path

import numpy as np

from shail.runs.replays import arrays_of, faults_of, reading, rollouts_of
from shail.settings import Settings
from shail_protocol.environment import Environment
from shail_protocol.episodes import Rollouts

RECORDED = "replay.npz"


def save_recorded(path: Path, rollouts: Rollouts) -> None:
    """Uncompressed, since packing megabytes of features would take longer than all the rest."""
    np.savez(path, format_version=2, **arrays_of(rollouts))


def load_recorded(path: Path, environment: Environment) -> Rollouts:
    with reading(path, "Restore it, or delete it to continue without its episodes.") as archive:
        rollouts = rollouts_of(archive)
        if fault := next(faults_of(rollouts, environment), None):
            raise ValueError(f"its episodes {fault}")
        signals = (signal.name for signal in environment.signals if not signal.score_only)
        if rollouts.columns.keys() != {*environment.observed, *signals}:
            raise ValueError(f"its episodes have other signals than {environment.name}")
    return rollouts


def may_recall(earlier: Settings, settings: Settings) -> bool:
    """Whether a training with these settings could have played the earlier one's episodes."""
    return set(settings.never) <= set(earlier.never) and all(
        getattr(earlier, name) == getattr(settings, name)
        for name in ("environment", "options", "action_repeat")
    )
