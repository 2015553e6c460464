"""The CSV file of a recording, which is whole and up to date after every episode."""

import csv
import io
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from shail.common.storage import staged
from shail.data.demonstrations import Demonstrations
from shail.data.readers import HasEnvironment, load_demonstrations
from shail_protocol.errors import ShailError, listing

type Row = dict[str, str]


class RecordingFile:
    """New rows go after an earlier file's own bytes, under its own header, so that its other
    columns, its order and its spelling all survive."""

    def __init__(self, path: Path, sim: HasEnvironment, append: bool, force: bool) -> None:
        if path.suffix.lower() != ".csv" or path.is_dir():
            raise ShailError(f"A recording is a CSV file, and {path} is not. End the name in .csv.")
        if append and force:
            raise ShailError("--append keeps a file, and --force replaces it. Give only one.")
        if path.exists() and not (append or force):
            raise ShailError(
                f"{path} exists. Pass --append to add to it, or --force to replace it."
            )
        self.path, self._sim = path, sim
        self._found = path.read_bytes() if path.exists() else None
        self._earlier, self._header, self._delimiter = b"", list[str](), ","
        self._used_labels: set[str] = set()
        self._episodes: list[tuple[int, bytes]] = []  # Each one's number of pairs, and its lines.
        self.earlier_pairs = self.earlier_episodes = 0
        if append and self._found:
            self._continue(self._found, load_demonstrations(path, sim))
        self._require_writable()

    @property
    def episodes(self) -> int:
        return len(self._episodes)

    @property
    def pairs(self) -> int:
        return sum(pairs for pairs, _ in self._episodes)

    def add(self, episode: Demonstrations) -> None:
        self._write([*self._episodes, (len(episode), self._lines(episode))])

    def drop_last(self) -> None:
        self._write(self._episodes[:-1])

    def _write(self, episodes: list[tuple[int, bytes]]) -> None:
        """Put these episodes after the earlier rows. With none, restore the file as it was."""
        content = (
            self._earlier + b"".join(rows for _, rows in episodes) if episodes else self._found
        )
        if content is None:
            self.path.unlink(missing_ok=True)
        else:
            with staged(self.path.resolve()) as draft:
                draft.write_bytes(content)
                if self.path.exists():
                    draft.chmod(self.path.stat().st_mode)
        self._episodes = episodes

    def _require_writable(self) -> None:
        """Fail before the person has played an episode that could not be saved."""
        probe = self.path.resolve().with_name(f".{self.path.name}.probe")
        try:
            probe.parent.mkdir(parents=True, exist_ok=True)
            probe.touch()
            probe.unlink()
        except OSError as error:
            raise ShailError(
                f"Cannot write {self.path}: {error.strerror}. Choose another place."
            ) from None

    def _lines(self, episode: Demonstrations) -> bytes:
        """An episode in the file's own layout, under a label that the file has not used."""
        rows, text = self._rows(episode), io.StringIO()
        if not self._header:
            self._header, self._earlier = list(rows[0]), f"{','.join(rows[0])}\n".encode()
        labels = (str(number) for number in count(self.earlier_episodes))
        self._used_labels.add(label := next(n for n in labels if n not in self._used_labels))
        ending = "\r\n" if self._earlier.endswith(b"\r\n") else "\n"
        writer = csv.writer(text, delimiter=self._delimiter, lineterminator=ending)
        for row in rows:
            cells = {name.lower(): cell for name, cell in row.items()} | {"episode": label}
            writer.writerow(cells.get(name.lower(), "") for name in self._header)
        return text.getvalue().encode()

    def _rows(self, pairs: Demonstrations) -> list[Row]:
        """As `Demonstrations.save` writes them."""
        with TemporaryDirectory() as folder:
            pairs.save(path := Path(folder, "pairs.csv"), self._sim.environment)
            with path.open(newline="", encoding="utf-8") as file:
                return list(csv.DictReader(file))

    def _continue(self, content: bytes, earlier: Demonstrations) -> None:
        """Adopt a file's header, and check on a copy that a row added under it reads back right."""
        self._earlier = content if content.endswith(b"\n") else content + b"\n"
        self.earlier_pairs, self.earlier_episodes = len(earlier), len(np.unique(earlier.episodes))
        environment = self._sim.environment
        legal = np.ones((1, len(environment.actions))) if environment.legal else None
        trial = Demonstrations(earlier.features[-1:], earlier.actions[-1:], legal=legal)
        needed = [name.lower() for name in self._rows(trial)[0] if name != "episode"]
        self._find_header(content.decode("utf-8-sig", "replace"), set(needed))
        if not (self._header and self._reads_back(trial, earlier)):
            raise ShailError(
                f"Cannot add to {self.path} without rewriting it: that takes a UTF-8 file with "
                f"decimal points and the columns {listing(needed, 8)}. Record to a new file, and "
                "train on both with --demos OLD --demos NEW."
            )

    def _find_header(self, text: str, needed: set[str]) -> None:
        for delimiter in ",;\t":
            rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
            names = ([cell.strip().lower() for cell in row] for row in rows)
            if header := next((row for row in names if needed <= set(row)), None):
                self._header, self._delimiter = header, delimiter
                cells = (dict(zip(header, row, strict=False)) for row in names)
                self._used_labels = {row.get("episode", "") for row in cells}
                return

    def _reads_back(self, trial: Demonstrations, earlier: Demonstrations) -> bool:
        labels = set(self._used_labels)
        with TemporaryDirectory() as folder:
            (copy := Path(folder, self.path.name)).write_bytes(self._earlier + self._lines(trial))
            self._used_labels = labels
            try:
                found = load_demonstrations(copy, self._sim)
            except ShailError:
                return False
        both = Demonstrations.join([earlier, trial])
        same_features = np.array_equal(found.features, both.features)
        return same_features and np.array_equal(found.actions, both.actions)
