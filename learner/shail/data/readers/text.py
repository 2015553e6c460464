"""CSV, TSV and the like, plain or compressed."""

import bz2
import gzip
import io
import lzma
from collections.abc import Callable, Iterable, Iterator
from compression import zstd
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

from shail.data.demonstrations import Demonstrations
from shail.data.readers.blocks import Name
from shail.data.readers.header import Header
from shail.data.readers.layout import HEAD_LINES, Layout, find_layout, first_rows
from shail.data.readers.limits import decoding, require_within_limits
from shail.data.readers.steps import Steps
from shail.data.readers.tables import Reading, Table
from shail_protocol.errors import LimitError, ShailError

MOST_LINE_LENGTH = 10**7


def read_text(path: Path, reading: Reading) -> Demonstrations:
    with lines_of(path) as lines:
        return read_lines(path, lines, reading)


def read_lines(name: Name, lines: Iterator[str], reading: Reading) -> Demonstrations:
    head = list(islice(lines, HEAD_LINES))
    table, layout = open_table(name, head, reading)
    return table.read(Steps(table, layout).blocks(chain(head[layout.skipped :], lines)))


def open_table(name: Name, head: list[str], reading: Reading) -> tuple[Table, Layout]:
    """Find the header among the first lines, and match it."""
    layout = find_layout(name, head, reading.matcher)
    table = Table(Header(name, layout.names, first_rows(head, layout)), reading)
    if layout.separator == ";":
        table.numerals.expect_decimal_commas()
    return table, layout


@contextmanager
def lines_of(path: Path) -> Iterator[Iterator[str]]:
    """A byte that is not UTF-8 becomes text such as \\xe9, which matters only if it is used."""
    require_within_limits(path, size=path.stat().st_size)
    if unpack := COMPRESSIONS.get(path.suffix.lower()):
        with decoding(path, f"a {path.suffix} file"), unpack(path) as packed:
            _require_modest(path, packed)
    with (
        unpack(path) if unpack else path.open("rb") as binary,
        io.TextIOWrapper(binary, "utf-8-sig", "backslashreplace", newline="") as file,
    ):
        yield _checked(path, iter(partial(file.readline, MOST_LINE_LENGTH), ""))


@contextmanager
def _only_member(path: Path) -> Iterator[IO[bytes]]:
    with ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise ShailError(f"{path} holds {len(names)} files. Unpack it, and give the folder.")
        with archive.open(names[0]) as member:
            yield member


COMPRESSIONS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
    ".zip": _only_member,
}


def _require_modest(path: Path, file: IO[bytes]) -> None:
    """Unpacking is far quicker than parsing, so a small file that holds too much fails at once."""
    size = lines = 0
    while chunk := file.read(MOST_LINE_LENGTH):
        ends = chunk.count(b"\n") or chunk.count(b"\r")
        if not ends and len(chunk) == MOST_LINE_LENGTH:
            raise _long_line(path)
        size, lines = size + len(chunk), lines + ends
        require_within_limits(path, lines - HEAD_LINES, size=size)


def _checked(path: Path, lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        if "\0" in line:
            raise ShailError(
                f"{path} is not UTF-8 text. Save it again as CSV, in the encoding UTF-8."
            )
        if len(line) == MOST_LINE_LENGTH:
            raise _long_line(path)
        yield line


def _long_line(path: Path) -> LimitError:
    return LimitError(
        f"{path} has a line of {MOST_LINE_LENGTH:,} characters or more. "
        "Put each step on a line of its own."
    )
