"""The demonstrations that flags name."""

from pathlib import Path

from shail.common.text import printable
from shail.data.demonstrations import Demonstrations
from shail.data.readers import HasEnvironment, load_demonstrations
from shail_cli.output import err, say
from shail_protocol.errors import ShailError


def read_demonstrations(
    paths: list[Path] | None,
    sim: HasEnvironment,
    columns: str | None,
    pairs: int | None = None,
    like: Demonstrations | None = None,
    sheet: str | None = None,
    skip_incomplete: bool = False,
) -> Demonstrations | None:
    """All the files' pairs or the first `pairs` of them, and None if there are no files."""
    if not paths:
        return None
    demos = load_demonstrations(
        paths, sim, columns, sheet=sheet, skip_incomplete=skip_incomplete, like=like, note=_tell
    )
    if pairs and pairs > len(demos):
        raise ShailError(f"There are only {len(demos)} pairs. Lower --pairs, or leave it out.")
    return demos[:pairs] if pairs else demos


def _tell(note: str) -> None:
    say(printable(note), err)
