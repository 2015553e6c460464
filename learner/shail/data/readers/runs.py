"""The pairs that a run folder holds."""

import os
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from shail.common.storage import read_json
from shail.data.demonstrations import ColumnMappings, Demonstrations
from shail.data.readers.columns import Matcher
from shail.data.readers.tables import Reading
from shail.data.readers.text import read_text
from shail.data.timing import retimed
from shail_protocol.environment import Environment
from shail_protocol.errors import ShailError

RUN_PAIRS = "demonstrations.csv"


class _Settings(Struct):
    """What `settings.json` says of the pairs."""

    format_version: int
    environment: Environment
    action_delay: int = 0
    action_repeat: int = 1
    columns: ColumnMappings = ()
    demonstrated_pairs: int = 0


class _Summary(Struct):
    pairs: int
    """After retiming."""


def load_run_pairs(folder: Path, environment: Environment) -> Demonstrations:
    """All that the run was trained on, or else an error."""
    if not (folder / RUN_PAIRS).is_file():
        raise ShailError(f"{folder} has no {RUN_PAIRS}. Restore it, or train again.")
    return read_run(folder, Matcher(environment))


def read_run(folder: Path, matcher: Matcher) -> Demonstrations:
    path, settings = folder / RUN_PAIRS, read_json(folder / "settings.json", _Settings)
    demos = read_run_table(path, matcher)
    found, expected = len(demos), settings.demonstrated_pairs
    if not expected:
        space = matcher.environment.action_space
        found = len(retimed(demos, settings.action_delay, settings.action_repeat, space))
        expected = read_json(folder / "summary.json", _Summary).pairs
    if found < expected or not _ends_its_line(path):
        cause = f"{found:,} of the run's {expected:,} pairs" if found < expected else "half a row"
        raise ShailError(
            f"{path} was cut short: it has {cause}. Restore it, or start a new run from what is "
            f"left with --demos {path}"
        )
    return demos


def read_run_table(path: Path, matcher: Matcher) -> Demonstrations:
    """Format 1 numbered every action from `first_action`, even one that is itself a number."""
    settings = read_json(path.with_name("settings.json"), _Settings)
    stored, environment = settings.environment, matcher.environment
    if settings.format_version == 1 and stored.actions and not environment.action_parts:
        places = tuple(str(stored.first_action + at) for at in range(len(stored.actions)))
        environment = replace(environment, actions=places, keys=(), idle_action="")
    is_renamed = stored.feature_names != environment.feature_names
    demos = read_text(path, Reading(matcher.afresh(environment, with_columns=is_renamed)))
    if environment is not matcher.environment:
        demos.actions = stored.action_space.values(demos.codes(environment.action_space))
    demos.require_sound(matcher.environment)
    demos.columns = settings.columns
    matcher.remember(settings.columns)
    return demos


def _ends_its_line(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() in b"\r\n"
