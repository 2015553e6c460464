"""What a worker does: train and judge some cells. A job carries all that it needs."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import msgspec
from msgspec import Struct
from threadpoolctl import threadpool_limits

from shail.build_problem import build_problem
from shail.common.seeds import generator
from shail.data.demonstrations import Demonstrations
from shail.experiments.description import Cell, Experiment
from shail.fitting.baseline import Candidate
from shail.policies.forbidden import obeying
from shail.problem import Found, Problem
from shail.rewards.reward import RewardFunction, shaping_reward
from shail.runs.evaluation import Judge, Player
from shail.runs.progress import Progress
from shail.runs.results import Result
from shail.runs.trees import distilled, search_share
from shail.settings import Settings
from shail.simulation.actors import ExpertFunction, find_expert
from shail.simulation.budget import Budget, BudgetSpent
from shail.simulation.simulator import EndlessEpisode, Simulator, connect
from shail.solvers import Solver, find_solver
from shail.solvers.paper import PUBLISHED
from shail.training import search
from shail_protocol.errors import SimulatorError

_kept = threading.local()
"""A worker's last simulator as `sim`, and the settings that it was started with as `key`."""


class Row(Struct, frozen=True):
    """A cell's line in `results.csv`. What cannot be known is None."""

    method: str
    pairs: int
    repeat: int
    status: Literal["ok", "infeasible", "endless", "failed"]
    train_accuracy: float | None = None
    test_accuracy: float | None = None
    score: float | None = None
    shaping_value: float | None = None
    log_likelihood: float | None = None
    floor: float | None = None
    simulator_steps: int | None = None
    seconds: float | None = None
    error: str | None = None
    train_mean_error: float | None = None
    test_mean_error: float | None = None
    train_explained_variance: float | None = None
    test_explained_variance: float | None = None

    @classmethod
    def failed(cls, cell: Cell, error: BaseException) -> Row:
        text = f"{type(error).__name__}: {error}"[:1000]
        return cls(cell.method, cell.pairs, cell.repeat, "failed", error=text)

    @property
    def cell(self) -> Cell:
        return Cell(self.method, self.pairs, self.repeat)


_MEASURES = {*Row.__struct_fields__} & {*Result.__struct_fields__} - {"simulator_steps"}
"""What a row takes from its result. Its own `simulator_steps` are those of training."""


@dataclass(frozen=True)
class Setup:
    """What all the cells of an experiment share, with the user's code and files loaded."""

    experiment: Experiment
    settings: Settings
    expert: str | ExpertFunction | None
    shaping: str | RewardFunction | None
    methods: dict[str, str | Solver]
    test_demos: Demonstrations | None
    timeout: float


@dataclass(frozen=True)
class Job:
    setup: Setup
    cells: dict[Cell, Demonstrations]

    def __call__(self) -> list[Row]:
        threadpool_limits(1)  # BLAS rounds differently on more threads.
        trainer = _Trainer(self)
        methods = dict.fromkeys(cell.method for cell in self.cells)
        groups = ([cell for cell in self.cells if cell.method == method] for method in methods)
        return [row for group in groups for row in _isolating_failures(trainer.rows, group)]


def seed_of(experiment: Experiment, repeat: int) -> int:
    return int(generator(experiment.seed, f"repeat {repeat}").integers(2**63))


def connect_for(experiment: Experiment, timeout: float) -> Simulator:
    options, horizon = experiment.options, experiment.horizon
    return connect(
        experiment.environment,
        experiment.simulator,
        options=options,
        horizon=horizon,
        timeout=timeout,
    )


def _isolating_failures(
    work: Callable[[Sequence[Cell]], list[Row]], cells: Sequence[Cell]
) -> Iterator[Row]:
    """If cells fail together, each half is tried apart, so that one failure loses no others."""
    try:
        yield from work(cells)
    except Exception as error:
        if isinstance(error, SimulatorError):
            _drop_simulator()
        if len(cells) == 1:
            yield Row.failed(cells[0], error)
        else:
            for half in cells[::2], cells[1::2]:
                yield from _isolating_failures(work, half)


def _simulator(setup: Setup) -> Simulator:
    """Starting one takes seconds, so each worker keeps its last."""
    experiment = setup.experiment
    key = experiment.simulator, experiment.options, setup.settings.environment, setup.timeout
    if getattr(_kept, "key", None) != key:
        _drop_simulator()
        _kept.sim, _kept.key = connect_for(experiment, setup.timeout), key
    sim: Simulator = _kept.sim
    return sim


def _drop_simulator() -> None:
    if getattr(_kept, "key", None):
        _kept.key = None
        _kept.sim.close()


class _Trainer:
    """Trains a job's cells. Those with the same pairs share one fit, and so one floor."""

    def __init__(self, job: Job) -> None:
        self._setup, self._demos = job.setup, job.cells
        self._posed: dict[tuple[int, int], tuple[Problem, float]] = {}
        self._shaping = shaping_reward(job.setup.shaping, job.setup.settings.environment)

    def rows(self, cells: Sequence[Cell]) -> list[Row]:
        """For cells of one method. Cells that step together share the seconds equally."""
        if cells[0].method == "expert":
            return [self._expert_row(cell) for cell in cells]
        problems, fitting = zip(*map(self._problem, cells), strict=True)
        started = time.monotonic()
        found = self._solve(cells[0].method, problems)
        each = (time.monotonic() - started) / len(cells)
        return [
            self._row(cell, problem, weights, round(seconds + each, 3))
            for cell, problem, weights, seconds in zip(cells, problems, found, fitting, strict=True)
        ]

    def _settings(self, cell: Cell) -> Settings:
        seed = seed_of(self._setup.experiment, cell.repeat)
        return msgspec.structs.replace(self._setup.settings, method=cell.method, seed=seed)

    def _problem(self, cell: Cell) -> tuple[Problem, float]:
        """A fresh problem, and the seconds that its fit took."""
        settings, sim = self._settings(cell), _simulator(self._setup)
        key = cell.pairs, cell.repeat
        if key not in self._posed:
            started = time.monotonic()
            demos = obeying(
                self._demos[cell], settings.never, sim.environment, settings.drop_forbidden
            )
            problem = build_problem(sim, settings.retime(demos), self._shaping, settings)
            self._posed[key] = problem, time.monotonic() - started
        problem, seconds = self._posed[key]
        budget = Budget(search_share(settings) * settings.step_limit)
        return replace(problem, simulator=sim, budget=budget), seconds

    def _solve(self, method: str, problems: Sequence[Problem]) -> list[Candidate | None]:
        """Each problem's result, or None. Only the published methods get several at once."""
        if method not in PUBLISHED:
            (problem,), progress = problems, Progress()
            search(problem, find_solver(self._setup.methods[method]), progress)
            return [progress.best]
        best: list[Found | None] = [None] * len(problems)
        with suppress(BudgetSpent):
            for findings in PUBLISHED[method].together(problems, self._setup.experiment.published):
                best = findings
        return [found.weights if found else None for found in best]

    def _row(self, cell: Cell, problem: Problem, best: Candidate | None, seconds: float) -> Row:
        row = Row(cell.method, cell.pairs, cell.repeat, "infeasible")
        log_likelihood, floor = None, problem.floor
        if best is not None and (settings := self._settings(cell)).policy == "tree":
            started, problem.budget.max_steps = time.monotonic(), settings.step_limit
            tree = distilled(problem, best, settings, may_play=True)
            seconds = round(seconds + time.monotonic() - started, 3)
            row = self._judged(cell, tree.policy(tree.tree))
            log_likelihood, floor = tree.log_likelihood(tree.tree), tree.floor
        elif best is not None:
            row, baseline = self._judged(cell, problem.policy(best)), problem.baseline
            log_likelihood, floor = baseline.log_likelihood(best), baseline.floor(best)
        return msgspec.structs.replace(
            row,
            log_likelihood=log_likelihood,
            floor=floor,
            simulator_steps=problem.budget.steps,
            seconds=seconds,
        )

    def _expert_row(self, cell: Cell) -> Row:
        return self._judged(cell, find_expert(self._setup.expert, self._setup.settings.environment))

    def _judged(self, cell: Cell, player: Player) -> Row:
        setup, settings = self._setup, self._settings(cell)
        training = settings.retime(self._demos[cell]) if cell.pairs else self._demos[cell]
        held_out = setup.test_demos and settings.retime(setup.test_demos)
        judge = Judge(_simulator(setup), settings, self._shaping, settings.seed, training, held_out)
        if setup.expert:
            judge.draw_test_pairs(setup.expert, settings.eval_episodes, Budget())
        try:
            result = judge.measure(player, settings.eval_episodes, Budget())
        except EndlessEpisode:
            return Row(cell.method, cell.pairs, cell.repeat, "endless")
        measures = {name: getattr(result, name) for name in _MEASURES}
        return Row(cell.method, cell.pairs, cell.repeat, "ok", **measures)
