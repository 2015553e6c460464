"""What training gives back, and the folder that holds it."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from shail.common.storage import PathLike, read_json, refuse_to_overwrite, staged, write_json
from shail.data.demonstrations import Demonstrations
from shail.data.readers import load_demonstrations
from shail.policies.policy import Policy, load_policy
from shail.runs.replays import PLAYERS, Replay, load_replays, save_replays
from shail.runs.report import render_report
from shail.settings import Settings, load_settings
from shail_protocol.errors import ShailError


class Result(Struct):
    """How a policy or an expert did. What cannot be known is None."""

    train_accuracy: float | None = None
    test_accuracy: float | None = None
    shaping_value: float | None = None
    score: float | None = None
    score_ci: float | None = None
    """Half the width of a 95% confidence interval."""
    shaping_ci: float | None = None
    episode_length: float | None = None
    signals: dict[str, float] = {}
    """Each signal's mean total in an episode."""
    recall: dict[str, float] = {}
    """For each action shown in the test pairs, or else in training, how often it is matched."""
    episodes: int = 0
    simulator_steps: int = 0


class Summary(Struct, kw_only=True):
    env: str
    method: str
    pairs: int
    seed: int
    shaping: str
    shaping_is_score: bool
    acts: str
    """greedy or sample."""
    reference: str
    log_likelihood: float
    best_log_likelihood: float
    floor: float
    feasible: bool
    simulator_steps: int
    seconds: float
    stopped_by: str
    """converged, no_gain, max_turns, max_steps, max_seconds, interrupt, simulator_error or error."""
    curve: list[tuple[int, float]]
    """The solver's own estimate of the shaping value, against simulator steps."""
    results: dict[str, Result]
    """For `policy`, `il` and `expert`."""
    policy: str = "linear"
    """The kind of policy that was returned."""
    charged_early_endings: bool = False
    """Whether training charged an episode that failed for the steps that it forfeited."""


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    policy: Policy
    il: Policy
    """What cloning makes of the same demonstrations."""
    demonstrations: Demonstrations
    settings: Settings
    summary: Summary
    replays: dict[str, Replay]
    """A few episodes of `policy`, `il` and `expert`, on the same seeds."""

    def __repr__(self) -> str:
        return f"<Run of {self.summary.env}: {self.summary.results['policy']}>"

    @property
    def names(self) -> dict[str, str]:
        """The name to show for each player, in the order in which to show them."""
        names = {"expert": "expert"} if self.summary.results["expert"].episodes else {}
        if self.summary.method == "il":
            return names | {"policy": "cloning"}
        return names | {"il": "cloning", "policy": self.summary.method.replace("shail", "SHAIL")}

    def save(self, path: PathLike, force: bool = False) -> None:
        """Write a run folder, which appears whole or not at all."""
        path = Path(path).resolve()
        require_room(path, force)
        with staged(path) as draft:
            draft.mkdir()
            write_json(draft / "policy.json", self.policy, indent=0)
            write_json(draft / "il.json", self.il, indent=0)
            write_json(draft / "settings.json", self.settings)
            write_json(draft / "summary.json", self.summary)
            self.demonstrations.save(draft / "demonstrations.csv", self.settings.environment)
            save_replays(draft / "rollouts.npz", self.replays)
            (draft / "report.html").write_text(render_report(self), "utf-8", errors="replace")
            earlier = _set_aside(path, draft)
        if earlier:
            shutil.rmtree(earlier)


def require_room(path: Path, force: bool) -> None:
    """Refuse a place that holds anything but an earlier run, and that too without `force`."""
    nearest = next(folder for folder in path.resolve().parents or [path] if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise ShailError(
            f"Cannot write {path}: {nearest} is no writable folder. Choose another place."
        )
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    if not all((path / name).is_file() for name in ("summary.json", "policy.json")):
        raise ShailError(f"{path} exists and is not a run folder. Choose another name.")
    refuse_to_overwrite(path, force)


def _set_aside(path: Path, draft: Path) -> Path | None:
    """Move an earlier run out of the way. Files that the user put in it carry over."""
    if not path.exists():
        return None
    ours = [file.name for file in draft.iterdir()]

    def skipped(folder: str, names: list[str]) -> list[str]:
        return ours if Path(folder) == path else []

    shutil.copytree(path, draft, symlinks=True, ignore=skipped, dirs_exist_ok=True)
    return path.rename(draft.with_name(f"{draft.name}.old"))


def load_run(path: PathLike) -> Run:
    folder = Path(path)
    if not (folder / "settings.json").is_file():
        cause = "has no settings.json" if folder.is_dir() else "is not a folder"
        raise ShailError(
            f"{folder} {cause if folder.exists() else 'does not exist'}. "
            "Give a run folder that `shail train` wrote."
        )
    settings = load_settings(folder)
    summary = read_json(folder / "summary.json", Summary)
    policies = {name: load_policy(folder / name) for name in ("policy.json", "il.json")}
    environment = settings.environment
    task = environment.features, environment.actions, environment.first_action
    fits = {name: (p.features, p.actions, p.first_action) == task for name, p in policies.items()}
    fits["summary.json"] = summary.results.keys() == set(PLAYERS) and (
        (summary.env, summary.method, summary.seed)
        == (environment.name, settings.method, settings.seed)
    )
    if misfits := [name for name, fit in fits.items() if not fit]:
        raise ShailError(
            f"{folder / misfits[0]} does not match settings.json, so one of them is damaged or "
            "from another run. Restore it, or train again."
        )
    if not (folder / "demonstrations.csv").is_file():
        raise ShailError(f"{folder} has no demonstrations.csv. Restore it, or train again.")
    pairs = load_demonstrations(folder / "demonstrations.csv", settings)
    replays = load_replays(folder / "rollouts.npz", environment)
    return Run(policies["policy.json"], policies["il.json"], pairs, settings, summary, replays)
