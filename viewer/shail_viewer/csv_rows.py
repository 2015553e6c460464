"""Episodes as lines of a CSV file: under a new header, or under that of an earlier file."""

import csv
import io
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

from shail.data.demonstrations import Demonstrations
from shail.data.readers.columns import Columns, Matcher
from shail.data.readers.header import Header
from shail.data.readers.layout import HEAD_LINES, find_layout, records
from shail.data.writing import table_rows
from shail_protocol.environment import Environment


@dataclass(frozen=True)
class RowFormat:
    """Where a file has each column. Those that the user added stay empty."""

    environment: Environment
    columns: Columns
    width: int
    separator: str
    line_end: str
    used_labels: frozenset[str]

    @classmethod
    def of(cls, path: Path, content: bytes, environment: Environment) -> RowFormat:
        """As the reader of tables finds it."""
        lines = list(io.StringIO(content.decode("utf-8-sig", "replace"), newline=""))
        matcher = Matcher(environment, None, note=lambda _: None)
        layout = find_layout(path, lines[:HEAD_LINES], matcher)
        columns = matcher.match(Header(path, layout.names))
        rows = [row for row in records(lines[layout.skipped :], layout.separator) if any(row)]
        at, width = columns.episode, len(rows[-1] if rows else layout.names)
        labels = frozenset(row[at].strip() for row in rows if at is not None and at < len(row))
        line_end = "\r\n" if content.endswith(b"\r\n") else "\n"
        return cls(environment, columns, width, layout.separator, line_end, labels)

    def lines(self, episode: Demonstrations, place: int) -> bytes:
        """`place` counts the new episodes from 0, and gives each a label that the file lacks."""
        free = (n for n in count(len(self.used_labels)) if str(n) not in self.used_labels)
        label, columns, text = next(islice(free, place, None)), self.columns, io.StringIO()
        places = [columns.episode, *columns.features, *columns.actions, *columns.legal]
        writer = csv.writer(text, delimiter=self.separator, lineterminator=self.line_end)
        for step, (_, *row) in enumerate(islice(table_rows(episode, self.environment), 1, None)):
            cells: dict[int | None, object] = dict.fromkeys(columns.legal, 1)
            if episode.lead_ups is not None:
                cells[columns.lead_up] = row.pop()
            cells |= zip(places, [label, *row], strict=False)
            cells |= dict.fromkeys(columns.starts, int(step == 0))
            cells |= dict.fromkeys(columns.ends, int(step == len(episode) - 1))
            writer.writerow(cells.get(at, "") for at in range(self.width))
        return text.getvalue().encode()


def new_header(episode: Demonstrations, environment: Environment) -> bytes:
    """As `Demonstrations.save` writes it."""
    return f"{','.join(next(table_rows(episode, environment)))}\n".encode()
