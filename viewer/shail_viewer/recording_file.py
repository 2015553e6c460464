"""The CSV file of a recording, which is whole at all times."""

from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import numpy as np

from shail.common.signals import stops_deferred
from shail.common.storage import copy_permissions, staged
from shail.data.demonstrations import Demonstrations
from shail.data.readers import HasEnvironment, load_demonstrations
from shail_protocol.errors import ShailError
from shail_viewer.csv_rows import RowFormat, new_header


class RecordingFile:
    """New rows go after an earlier file's own bytes, under its own header, so that its other
    columns, its order and its spelling all survive.

    A file that is to be replaced stays until `finish`. Till then, `path` is a new one beside it.
    So it is, too, from the moment that another program has written to the file.
    """

    def __init__(self, path: Path, sim: HasEnvironment, append: bool, force: bool) -> None:
        if path.suffix.lower() != ".csv" or path.is_dir():
            raise ShailError(f"A recording is a CSV file, and {path} is not. End the name in .csv.")
        if append and force:
            raise ShailError("--append keeps a file, and --force replaces it. Give only one.")
        if path.exists() and not (append or force):
            raise ShailError(
                f"{path} exists. Pass --append to add to it, or --force to replace it."
            )
        _require_writable(path)
        self.replaces = path if force and path.exists() else None
        self.path, self._sim = _free_name_beside(path) if self.replaces else path, sim
        self.given = path
        self._found = self._written = _content(self.path)
        self._head = b""
        self._format: RowFormat | None = None
        self._episodes: list[tuple[int, bytes]] = []  # Each one's number of pairs, and its lines.
        self.earlier_pairs = self.earlier_episodes = 0
        if self._found:
            self._continue(self._found, load_demonstrations(path, sim))

    @property
    def episodes(self) -> int:
        return len(self._episodes)

    @property
    def pairs(self) -> int:
        return sum(pairs for pairs, _ in self._episodes)

    def require_lead_ups(self) -> None:
        """Without that column, corrections would pass for whole episodes."""
        columns = self._format and self._format.columns
        if columns and None in (columns.lead_up, columns.episode):
            raise ShailError(
                f"{self.path} holds no corrections, and has no columns for them. "
                "Record to a new file."
            )

    def write(self, place: int, *more: Demonstrations) -> None:
        """Keep the first `place` new episodes, and then these. With none, restore the file."""
        episodes = self._episodes[:place]
        episodes += [(len(one), self._lines(one, at)) for at, one in enumerate(more, place)]
        if episodes == self._episodes:
            return
        if _content(self.path) not in (self._written, None):
            self.path, self._found = _free_name_beside(self.given), None
        content = self._head + b"".join(lines for _, lines in episodes) if episodes else self._found
        with stops_deferred():
            self._store(content)
            self._episodes, self._written = episodes, content

    def finish(self) -> None:
        """The recording ended well, so it may now replace the old file."""
        if self.replaces and self._episodes:
            with stops_deferred():
                with staged(self.replaces) as draft:
                    draft.write_bytes(self.path.read_bytes())
                self.path.unlink()
                self.path, self.replaces = self.replaces, None

    def _store(self, content: bytes | None) -> None:
        """A file beside the given one has its permissions too."""
        if content is None:
            self.path.unlink(missing_ok=True)
            return
        with staged(self.path) as draft:
            if self.given.is_file():
                draft.touch(0o600)
            draft.write_bytes(content)
            if self.given.is_file():
                copy_permissions(self.given, draft)

    def _lines(self, episode: Demonstrations, place: int) -> bytes:
        if not self._format:
            self._head = new_header(episode, self._sim.environment)
            self._format = RowFormat.of(self.path, self._head, self._sim.environment)
        return self._format.lines(episode, place)

    def _continue(self, content: bytes, earlier: Demonstrations) -> None:
        environment = self._sim.environment
        self._head = content if content.endswith(b"\n") else content + b"\n"
        self._format = RowFormat.of(self.path, self._head, environment)
        self.earlier_pairs, self.earlier_episodes = len(earlier), len(np.unique(earlier.episodes))
        if (environment.legal and earlier.legal is None) or not self._reads_back(earlier):
            legal = ", and the legal actions" if environment.legal else ""
            raise ShailError(
                f"Cannot add to {self.path} without rewriting it: that takes a UTF-8 file with "
                f"decimal points, and a column for each feature, each part of the action{legal}. "
                "Record to a new file, and train on both with --demos OLD --demos NEW."
            )

    def _reads_back(self, earlier: Demonstrations) -> bool:
        """Whether a copy of the file, with its pair of most decimals added again, is read right."""
        numbers = np.column_stack([earlier.features, earlier.actions])
        trial = earlier[int(np.count_nonzero(numbers % 1, axis=1).argmax())]
        trial.lead_ups = None
        with TemporaryDirectory() as folder:
            (copy := Path(folder, self.path.name)).write_bytes(self._head + self._lines(trial, 0))
            try:
                found = load_demonstrations(copy, self._sim)
            except ShailError:
                return False
        both = Demonstrations.join([earlier, trial])
        same_features = np.array_equal(found.features, both.features)
        return same_features and np.array_equal(found.actions, both.actions)


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _free_name_beside(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(name for name in names if not name.exists(follow_symlinks=False))


def _require_writable(path: Path) -> None:
    """Fail before the person has played an episode that could not be saved."""
    try:
        for folder in path.parent, path.resolve().parent:
            folder.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=folder).close()
    except OSError as error:
        raise ShailError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
