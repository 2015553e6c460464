"""What training gives back, and the folder that holds it."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from shail.common.signals import stops_deferred
from shail.common.storage import (
    PathLike,
    copy_permissions,
    format_version_of,
    read_json,
    refuse_to_overwrite,
    staged,
    write_json,
)
from shail.data.readers.runs import load_run_pairs
from shail.policies.files import load_policy, save_policy
from shail.runs.display import Film, film_of, results_html
from shail.runs.migration import migrated_settings
from shail.runs.record import RunRecord
from shail.runs.recorded import RECORDED, save_recorded
from shail.runs.replays import PLAYERS, SOURCE, load_replays, save_replays
from shail.runs.report import render_report
from shail.runs.results import Result as Result
from shail.runs.results import Summary as Summary
from shail.settings import load_settings
from shail_protocol.errors import ShailError


class Run(RunRecord):
    def save(self, path: PathLike, force: bool = False) -> None:
        """Write a run folder, which appears whole or not at all. Ctrl-C waits until it has."""
        path = Path(path).resolve()
        require_room(path, force)
        with stops_deferred():
            with staged(path) as draft:
                draft.mkdir(0o700 if path.exists() else 0o777)
                self._write(draft)
                if episodes := self.training_episodes():
                    save_recorded(draft / RECORDED, episodes)
                require_room(path, force)  # Another process may have taken the name since.
                earlier = _set_aside(path, draft) if path.exists() else None
            if earlier:
                _clear_away(earlier, path)

    def show(
        self, episode: int | str = 1, *, start: int = 0, end: int | None = None, speed: float = 1
    ) -> Film:
        """An episode for a notebook to play. The arguments are those of `shail view`."""
        with TemporaryDirectory() as folder:
            self._write(Path(folder))
            flags = {"episode": episode, "start": start, "end": end, "speed": speed}
            return film_of(Path(folder), size="800x500", **flags)

    def _repr_html_(self) -> str:
        return results_html(self)

    def _write(self, folder: Path) -> None:
        save_policy(folder / "policy.json", self.policy)
        save_policy(folder / "il.json", self.il)
        if self.source:
            save_policy(folder / "source.json", self.source)
        write_json(folder / "settings.json", self.settings, version=2)
        write_json(folder / "summary.json", self.summary)
        self.demonstrations.save(folder / "demonstrations.csv", self.settings.environment)
        save_replays(folder / "rollouts.npz", self.replays)
        (folder / "report.html").write_text(render_report(self), "utf-8", errors="replace")


def holds_run(path: Path) -> bool:
    """Even a damaged one, so long as one of its two main files shows that shail wrote it."""
    files = path / "summary.json", path / "policy.json"
    return all(map(Path.is_file, files)) and any(map(format_version_of, files))


def require_room(path: Path, force: bool) -> None:
    """Refuse a place that holds anything but an earlier run, and that too without `force`."""
    nearest = next(folder for folder in path.resolve().parents or [path] if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise ShailError(
            f"Cannot write {path}: {nearest} is no writable folder. Choose another place."
        )
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    if not holds_run(path):
        raise ShailError(f"{path} exists and is not a run folder. Choose another name.")
    refuse_to_overwrite(path, force)


def _set_aside(path: Path, draft: Path) -> Path:
    """Move an earlier run out of the way, and give its permissions to the new one."""
    for file in draft.iterdir():
        if (path / file.name).is_file():
            copy_permissions(path / file.name, file)
    copy_permissions(path, draft)
    return path.rename(draft.with_name(f"{draft.name}.old"))


def _clear_away(earlier: Path, path: Path) -> None:
    """Delete the files that were replaced. Whatever the user put beside them moves over."""
    for entry in list(earlier.iterdir()):
        is_source = entry.name == "source.json" and format_version_of(entry)
        if (path / entry.name).exists() or is_source or entry.name == RECORDED:
            entry.unlink()
        else:
            entry.rename(path / entry.name)
    earlier.rmdir()


def load_run(path: PathLike) -> Run:
    folder = Path(path)
    if not (folder / "settings.json").is_file():
        cause = "has no settings.json" if folder.is_dir() else "is not a folder"
        raise ShailError(
            f"{folder} {cause if folder.exists() else 'does not exist'}. "
            "Give a run folder that `shail train` wrote."
        )
    settings = load_settings(folder)
    if format_version_of(folder / "settings.json") == 1:
        settings = migrated_settings(settings)
    summary = read_json(folder / "summary.json", Summary)
    sources = [SOURCE] * (summary.policy == "tree")
    names = [f"{who}.json" for who in ("policy", "il", *sources)]
    policies = {name: load_policy(folder / name) for name in names}
    environment = settings.environment
    task = environment.features, environment.action_space, environment.candidates
    fits = {
        name: (p.features, p.action_space, p.candidates) == task for name, p in policies.items()
    }
    fits["summary.json"] = summary.results.keys() == {*PLAYERS, *sources} and (
        (summary.env, summary.method, summary.seed)
        == (environment.name, settings.method, settings.seed)
    )
    if misfits := [name for name, fit in fits.items() if not fit]:
        raise ShailError(
            f"{folder / misfits[0]} does not match settings.json, so one of them is damaged or "
            "from another run. Restore it, or train again."
        )
    pairs = load_run_pairs(folder, environment)
    replays = load_replays(folder / "rollouts.npz", environment)
    policy, il, source = policies["policy.json"], policies["il.json"], policies.get("source.json")
    return Run(policy, il, pairs, settings, summary, replays, source, folder.resolve() / RECORDED)
