"""All that is known of a training."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shail.data.demonstrations import Demonstrations
from shail.policies.policy import Policy
from shail.runs.recorded import load_recorded
from shail.runs.replays import Replay
from shail.runs.results import Result, Summary
from shail.settings import Settings
from shail_protocol.episodes import Rollouts


@dataclass(frozen=True, eq=False, repr=False)
class RunRecord:
    policy: Policy
    il: Policy
    """What cloning makes of the same demonstrations."""
    demonstrations: Demonstrations
    settings: Settings
    summary: Summary
    replays: dict[str, Replay]
    """A few episodes of `policy`, `il` and `expert`, on the same seeds."""
    source: Policy | None = None
    """The trained policy that a tree was fitted to. It is then a player too."""
    recorded: Rollouts | Path | None = None
    """The latest episodes of training, or the file that has them."""

    def __repr__(self) -> str:
        return f"<Run of {self.summary.env}: {self.summary.results['policy']}>"

    @property
    def names(self) -> dict[str, str]:
        """The name to show for each player, in the order in which to show them."""
        expert = self.summary.results["expert"]
        names = {"expert": "expert"} if expert.episodes or expert.endless else {}
        if self.summary.method == "il":
            return names | (
                {"il": "cloning", "policy": "tree"} if self.source else {"policy": "cloning"}
            )
        method = self.summary.method.replace("shail", "SHAIL")
        trained = {"source": method, "policy": "tree"} if self.source else {"policy": method}
        return names | {"il": "cloning"} | trained

    @property
    def named_results(self) -> dict[str, Result]:
        return {name: self.summary.results[who] for who, name in self.names.items()}

    def training_episodes(self) -> Rollouts | None:
        if not isinstance(path := self.recorded, Path):
            return path
        return load_recorded(path, self.settings.environment) if path.exists() else None

    def decisions(self) -> Demonstrations:
        """The pairs as they were trained on, and then the decisions in the policy's episodes."""
        pairs = self.settings.retime(self.demonstrations)
        if "policy" not in self.replays:
            return pairs
        rollouts = self.replays["policy"].rollouts
        episodes, rows = rollouts.episode_of_step, rollouts.rows_before
        legal, candidates = (
            rollouts.columns[name][rows] if name in rollouts.columns else None
            for name in ("legal", "candidates")
        )
        own = Demonstrations(
            rollouts.columns["features"][rows],
            self.policy.action_space.values(np.asarray(rollouts.actions)),
            episodes,
            legal=legal,
            candidates=candidates,
        )
        times = np.arange(rollouts.steps) - rollouts.first_steps[episodes]
        return Demonstrations.join([pairs, own[times % self.policy.repeat == 0]])
