"""Excel and OpenDocument workbooks. A sheet is read as its CSV would be."""

import json
import re
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, ZipFile

from shail.data.demonstrations import Demonstrations
from shail.data.readers import limits
from shail.data.readers.layout import HEAD_LINES
from shail.data.readers.limits import decoding, no_steps, require_within_limits
from shail.data.readers.tables import Reading
from shail.data.readers.text import lines_of, open_table, read_lines
from shail_protocol.errors import LimitError, ShailError, UnknownNameError, listing

MOST_MEMORY, MOST_SECONDS = 2 * 10**9, 300
"""For unpacking one workbook."""


def read_workbook(path: Path, reading: Reading) -> Demonstrations:
    with TemporaryDirectory() as folder:
        names = _write_sheets(path, folder, reading.sheet)
        sheets = {name: Path(folder, f"{number}.csv") for number, name in enumerate(names)}
        sheets = {name: file for name, file in sheets.items() if file.stat().st_size}
        if not sheets:
            raise no_steps(path)
        name = _fitting_sheet(path, sheets, reading) if len(sheets) > 1 else next(iter(sheets))
        with lines_of(sheets[name]) as lines:
            return read_lines(f"{path}, sheet {name}", lines, reading)


def _fitting_sheet(path: Path, sheets: dict[str, Path], reading: Reading) -> str:
    """One with no header counts only if no other fits."""
    has_header, misfits = {}, []
    for name, file in sheets.items():
        trial = replace(reading, matcher=reading.matcher.on_trial())
        try:
            with lines_of(file) as lines:
                _, layout = open_table(f"Sheet {name}", list(islice(lines, HEAD_LINES)), trial)
            has_header[name] = any(layout.names)
        except ShailError as error:
            misfits.append(f"\n  {error}")
    fitting = [name for name in has_header if has_header[name]] or list(has_header)
    if not fitting:
        raise ShailError(f"No sheet of {path} fits.{''.join(misfits[:10])}")
    if len(fitting) > 1:
        raise ShailError(
            f"Several sheets of {path} fit: {listing(fitting)}. Name one with --sheet."
        )
    reading.matcher.note(f"Of {path}, the sheet {fitting[0]} is read. No other fits.")
    return fitting[0]


def _write_sheets(path: Path, folder: str, wanted: str | None) -> list[str]:
    require_within_limits(path, size=path.stat().st_size)
    with decoding(path, "a workbook"), suppress(BadZipFile), ZipFile(path) as archive:
        require_within_limits(path, size=sum(member.file_size for member in archive.infolist()))
    script = Path(__file__).with_name("sheets_to_csv.py")
    arguments = script, path, folder, MOST_MEMORY, limits.MOST_BYTES, wanted or ""
    too_large = LimitError(
        f"{path} takes over {MOST_MEMORY:,} bytes or {MOST_SECONDS} seconds to unpack. "
        "Delete any stray cells far from the table, or save it as CSV."
    )
    try:
        done = subprocess.run(
            [sys.executable, "-P", *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=MOST_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise too_large from None
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        if done.returncode < 0 or re.search("MemoryError|too large|limit exceeded", cause):
            raise too_large
        raise ShailError(
            f"{path} is damaged, has a password, or is not a workbook ({cause[:200]}). "
            "Save it again."
        )
    names = json.loads(done.stdout)
    if wanted and not names["written"]:
        raise UnknownNameError.among(f"sheet of {path}:", wanted, names["all"])
    return list(names["written"])
