"""An experiment as its TOML file describes it."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from shail.data.demonstrations import MOST_PAIRS
from shail.settings import Recipe
from shail.solvers import METHODS
from shail.solvers.paper import PUBLISHED
from shail.solvers.paper.optimizer import Tuning
from shail_protocol.errors import LimitError, ShailError, UnknownNameError
from shail_protocol.plugins import names_code

BUILT_IN = Path(__file__).parent / "builtin"
PAPER = (
    "driving-e1",
    "driving-e2",
    "cartpole-e1",
    "cartpole-e2",
    "handwriting",
    "driving-inconsistent",
)
MOST_BYTES = 2**20
MOST_CELLS = 10**6

Counts = Annotated[tuple[Annotated[int, Meta(ge=1, le=MOST_PAIRS)], ...], Meta(min_length=1)]
Repeats = Annotated[int, Meta(ge=1, le=MOST_CELLS)]


class Cell(Struct, frozen=True):
    """One training. The expert's own cells have 0 pairs."""

    method: str
    pairs: int
    repeat: int


class PublishedTable(Tuning, frozen=True, kw_only=True):
    """`[published]`: those methods' settings, and a smaller grid for them since they are slow."""

    pairs: Counts | None = None
    repeats: Repeats | None = None


class Experiment(Recipe, frozen=True, kw_only=True):
    environment: str
    pairs: Counts
    methods: Annotated[tuple[str, ...], Meta(min_length=1)] = ("shail", "il")
    repeats: Repeats = 10
    seed: Annotated[int, Meta(ge=0)] = 0
    simulator: str | None = None
    options: dict[str, str | bool | int | float] = field(default_factory=dict)
    horizon: int | None = None
    expert: str | None = None
    demos: str | tuple[str, ...] = ()
    test_demos: str | tuple[str, ...] = ()
    columns: str | None = None
    shaping: str | None = None
    score: str | None = None
    eval_episodes: Annotated[int, Meta(ge=1)] | None = None
    published: PublishedTable = field(default_factory=PublishedTable)

    def __post_init__(self) -> None:
        super().__post_init__()
        for method in self.methods:
            if method not in (*METHODS, "expert") and not names_code(method):
                raise UnknownNameError.among("method", method, [*METHODS, "module:function"])
        if (cells := sum(len(p) * r for p, r in map(self._grid, self.methods))) > MOST_CELLS:
            raise LimitError(
                f"methods, pairs and repeats make {cells:,} trainings, over the limit of "
                f"{MOST_CELLS:,}. Ask for fewer."
            )

    def cells(self) -> list[Cell]:
        """The methods' cells, in the order of `results.csv`."""
        grids = {method: self._grid(method) for method in self.methods if method != "expert"}
        return [
            Cell(method, pairs, repeat)
            for method, (counts, repeats) in grids.items()
            for pairs in sorted(set(counts))
            for repeat in range(repeats)
        ]

    def _grid(self, method: str) -> tuple[tuple[int, ...], int]:
        """A method's numbers of pairs, and its repeats."""
        if method not in PUBLISHED:
            return self.pairs, self.repeats
        counts = self.published.pairs or self.pairs
        if method == "rl":  # It learns nothing from the pairs.
            return (max(counts),), 1
        return counts, self.published.repeats or self.repeats


def find_file(name: str) -> Path:
    """A built-in experiment's file, or else the user's own."""
    if name in PAPER:
        return BUILT_IN / f"{name}.toml"
    if not Path(name).is_file():
        if Path(name).suffix:
            raise ShailError(f"There is no file {name}. Check the path.")
        raise UnknownNameError.among("experiment", name, [*PAPER, "paper", "bound", "FILE.toml"])
    return Path(name)


def name_of(path: Path) -> str:
    """The file's name, made plain enough for a folder, a plot's title and a spreadsheet."""
    return re.sub(r"^\W|[^\w.-]", "_", path.stem)


def read_experiment(path: Path, overrides: Mapping[str, Any]) -> Experiment:
    """`overrides` replace the file's keys. Their pairs and repeats hold for every method."""
    if path.stat().st_size > MOST_BYTES:
        raise LimitError(f"{path} is over {MOST_BYTES:,} bytes. Give an experiment's TOML file.")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise ShailError(f"{path} is not valid TOML: {error}. Mend it; save it as UTF-8.") from None
    table |= overrides
    try:
        _require_known_keys(table, Experiment, "key")
        if isinstance(published := table.get("published"), dict):
            _require_known_keys(published, PublishedTable, "key in [published]:")
            table["published"] = {k: v for k, v in published.items() if k not in overrides}
        return msgspec.convert(table, Experiment)
    except msgspec.ValidationError as error:
        text = str(error).replace("`$.", "`").replace(" | null", "")
        raise ShailError(f"{path}: {text}. docs/experiments.md lists the keys.") from None
    except ShailError as error:
        raise ShailError(f"{path}: {error}") from None


def _require_known_keys(table: Mapping[str, Any], kind: type[Struct], what: str) -> None:
    for key in table:
        if key not in kind.__struct_fields__:
            raise UnknownNameError.among(what, key, kind.__struct_fields__)
