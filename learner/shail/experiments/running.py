"""Run an experiment, or all those of the paper, from the file to the plots."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any

from shail.common.storage import to_json
from shail.experiments.description import PAPER, Cell, find_file, name_of, read_experiment
from shail.experiments.folder import (
    HEADER,
    PLOT,
    RESULTS,
    Folder,
    refuse_foreign,
    starts_with_header,
    write_results,
)
from shail.experiments.jobs import Job, Row, connect_for
from shail.experiments.plots import save_curves
from shail.experiments.study import Study
from shail.experiments.workers import Cluster, Processes, run_jobs
from shail_protocol import REPLY_SECONDS
from shail_protocol.errors import ShailError


@dataclass
class Tally:
    """How far an experiment has come. It is kept up to date, and another thread may show it."""

    folder: Path | None = None
    cells: int = 0
    resumed: int = 0
    done: int = 0
    failed: int = 0
    rows: dict[str, list[Row]] = field(default_factory=dict)
    """By experiment, once all have finished."""


def run_experiment(
    name: str,
    overrides: Mapping[str, Any] | None = None,
    *,
    output: Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float = REPLY_SECONDS,
    force: bool = False,
    tally: Tally | None = None,
) -> Tally:
    """Run the cells that `output` does not hold yet. `overrides` replace keys of the file."""
    tally = tally or Tally()
    paths = [find_file(part) for part in (PAPER if name == "paper" else [name])]
    with ExitStack() as exits:
        studies = _prepare(paths, overrides or {}, timeout, exits)
        tally.folder = root = output or _usual_folder(name, studies)
        if name == "paper":
            refuse_foreign(root / RESULTS, starts_with_header(root / RESULTS, HEADER))
        results = [
            _Results(study, root / study.name if name == "paper" else root, force, tally)
            for study in studies
        ]
        modules = [module for study in studies for module in study.code.local_modules()]
        pool = Cluster(scheduler, modules) if scheduler else Processes(workers)
        with closing(pool):
            for one in results:
                one.resume()
            run_jobs(pool, (job for one in results for job in one.jobs()))

    tally.rows = {one.study.name: one.finish() for one in results}
    if name == "paper":
        write_results(root / RESULTS, tally.rows)
    return tally


def _prepare(
    paths: list[Path], overrides: Mapping[str, Any], timeout: float, exits: ExitStack
) -> list[Study]:
    """Check every file before any work. Those with one environment share a simulator."""
    experiments = {path: read_experiment(path, overrides) for path in paths}
    studies, simulators = [], {}
    for path, experiment in experiments.items():
        key = to_json([experiment.environment, experiment.options, experiment.horizon])
        try:
            if key not in simulators:
                simulators[key] = exits.enter_context(connect_for(experiment, timeout))
            studies.append(Study(path, experiment, simulators[key], timeout))
        except ShailError as error:
            raise ShailError(f"{path}: {error}") from None
    return studies


def _usual_folder(name: str, studies: list[Study]) -> Path:
    """The same settings find the same folder, and so resume. Others get a new one."""
    digest = sha256(to_json([study.identity() for study in studies])).hexdigest()
    return Path("runs") / f"{name_of(Path(name))}-{digest[:8]}"


class _Results:
    """The rows of one study. Failed ones are not saved, so the next run tries them again."""

    def __init__(self, study: Study, path: Path, force: bool, tally: Tally) -> None:
        self.study, self._tally = study, tally
        self._folder = Folder(path, study.identity(), force)
        self._rows: dict[Cell, Row] = {}

    def resume(self) -> None:
        self._folder.begin()
        self._rows = {cell: row for cell in self.study.cells if (row := self._folder.load(cell))}
        self._tally.cells += len(self.study.cells)
        self._tally.resumed += len(self._rows)
        self._tally.done += len(self._rows)

    def jobs(self) -> Iterator[tuple[Job, Callable[[Row], None]]]:
        missing = [cell for cell in self.study.cells if cell not in self._rows]
        return ((job, self._keep) for job in self.study.jobs(missing, self._keep))

    def finish(self) -> list[Row]:
        rows = [self._rows[cell] for cell in self.study.cells]
        write_results(self._folder.path / RESULTS, {self.study.name: rows})
        save_curves(self._folder.path / PLOT, self.study.name, rows)
        return rows

    def _keep(self, row: Row) -> None:
        if row.status == "failed":
            self._tally.failed += 1
        else:
            self._folder.save(row)
        self._rows[row.cell] = row
        self._tally.done += 1
