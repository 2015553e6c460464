"""From demonstrations and a shaping reward to a run: fit, search, then judge."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf

from threadpoolctl import threadpool_limits

from shail import cloning
from shail.basis import fit_basis
from shail.budget import Budget, BudgetSpent
from shail.demonstrations import Demonstrations
from shail.evaluation import Judge, Player
from shail.interrupts import Interrupted, Unfinished, ctrl_c_noted
from shail.likelihood import Pairs
from shail.problem import Found, Problem
from shail.rewards import Reward, RewardFunction, shaping_reward
from shail.run import Result, Run, Summary
from shail.seeds import generator
from shail.settings import Settings, default_episodes
from shail.simulator import Simulator
from shail.solvers import Solver, find_solver
from shail_protocol.episodes import Floats
from shail_protocol.errors import ShailError, SimulatorError

SEARCH_SHARE = 0.75
"""The share of `max_seconds` after which the search stops, so that judging fits in the rest."""


@dataclass
class Progress:
    """How far training has come. `train` keeps it up to date, for another thread to display."""

    stage: str = "starting"
    budget: Budget = field(default_factory=Budget)
    value: float | None = None
    interrupted: bool = False


@dataclass
class Search:
    """A solver's way so far."""

    weights: Floats | None = None
    curve: list[tuple[int, float]] = field(default_factory=list)
    stopped_by: str = "converged"

    def follow(self, steps: Iterator[Found], budget: Budget, progress: Progress) -> None:
        try:
            for self.weights, progress.value in steps:
                if progress.value is not None:
                    self.curve.append((budget.steps, progress.value))
                if progress.interrupted:
                    return
        except BudgetSpent as limit:
            self.stopped_by = str(limit)


def train(
    sim: Simulator,
    demos: Demonstrations,
    shaping: str | RewardFunction | None = None,
    *,
    score: str | None = None,
    expert: str | None = None,
    method: str | Solver = "shail",
    slack: float = 0.01,
    reference: str = "auto",
    features: str = "linear",
    max_steps: int | None = None,
    max_seconds: float | None = None,
    eval_episodes: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Run:
    """The policy with the highest shaping value among those that still fit the demonstrations.

    The arguments are the flags of `shail train`. `shaping` may also be a function of the steps.
    Ctrl-C and a failed simulator raise errors whose `run` holds the best policy so far.
    """
    started, environment = time.monotonic(), sim.environment
    reward, solver = shaping_reward(shaping, environment), find_solver(method)
    expert = expert or demos.expert
    if not expert and len(environment.experts) == 1:
        expert = environment.experts[0].name
    teacher = environment.expert(expert) if expert else None
    settings = Settings(
        environment=environment,
        options=sim.options,
        method=method if isinstance(method, str) else solver.__name__,
        shaping=None if callable(shaping) else reward.text,
        score=score or (teacher and teacher.score) or environment.score or None,
        score_per_step=bool(teacher and teacher.score_per_step and not score),
        expert=expert,
        slack=slack,
        reference=reference,
        features=features,
        max_steps=max_steps,
        max_seconds=max_seconds,
        eval_episodes=default_episodes(environment) if eval_episodes is None else eval_episodes,
        seed=seed,
    )
    # BLAS rounds differently on more threads, and a seed must fix the policy on any machine size.
    with threadpool_limits(1):
        return _Training(sim, demos, reward, settings, started, progress or Progress()).run(solver)


def pose(sim: Simulator, demos: Demonstrations, shaping: Reward, settings: Settings) -> Problem:
    """Fit the demonstrations, and so set the floor."""
    environment = sim.environment
    demos.require_fit(environment)
    rng = generator(settings.seed, "basis")
    basis = fit_basis(settings.features, environment, demos.features, rng)
    pairs = Pairs(basis(demos.features), demos.actions - environment.first_action)
    fits = cloning.fit(pairs, len(environment.actions), settings.reference, settings.slack)
    return Problem(pairs, fits, sim, basis, shaping, Budget(), settings.seed)


@dataclass
class _Training:
    sim: Simulator
    demos: Demonstrations
    shaping: Reward
    settings: Settings
    started: float
    progress: Progress

    def run(self, solver: Solver) -> Run:
        settings, progress, search = self.settings, self.progress, Search()
        judge = Judge(self.sim, settings, self.shaping, settings.seed)
        seconds = inf if settings.max_seconds is None else settings.max_seconds

        progress.stage = "fitting the demonstrations"
        with ctrl_c_noted(lambda: setattr(progress, "interrupted", True)):
            problem = pose(self.sim, self.demos, self.shaping, settings)
        max_steps = inf if settings.max_steps is None else settings.max_steps
        problem.budget = Budget(max_steps, self.started + SEARCH_SHARE * seconds)

        try:
            progress.stage, progress.budget = "searching", problem.budget
            search.follow(solver(problem), problem.budget, progress)
            if progress.interrupted:
                raise KeyboardInterrupt
            run = self._unjudged(problem, search, judge)
            self._judge(run, judge, max(self.started + seconds, time.monotonic() + 0.5))
        except (KeyboardInterrupt, SimulatorError) as error:
            if search.weights is None:
                raise
            interrupted = isinstance(error, KeyboardInterrupt)
            search.stopped_by = "interrupt" if interrupted else "simulator_error"
            run = self._unjudged(problem, search, judge)
            raise (Interrupted(run) if interrupted else Unfinished(str(error), run)) from None
        return run

    def _unjudged(self, problem: Problem, search: Search, judge: Judge) -> Run:
        """The run, with only such results as need no simulator."""
        settings, fits = self.settings, problem.fits
        if search.weights is None:
            raise ShailError(
                f"{settings.method} found no policy that reaches the floor "
                f"({search.stopped_by}). Raise --slack or the limits, or use --method shail."
            )
        policy, il = problem.basis.policy(search.weights), problem.basis.policy(fits.cloned)
        log_likelihood = float(problem.pairs.log_likelihood(search.weights))
        players = {"policy": policy, "il": il}
        results = {who: judge.measure(p, self.demos, 0, Budget()) for who, p in players.items()}
        summary = Summary(
            env=settings.environment.name,
            method=settings.method,
            pairs=len(self.demos),
            seed=settings.seed,
            shaping=self.shaping.text,
            shaping_is_score=bool(judge.score and judge.score.text == self.shaping.text),
            reference=fits.reference,
            log_likelihood=log_likelihood,
            best_log_likelihood=max(fits.best_log_likelihood, log_likelihood),
            floor=fits.floor,
            feasible=log_likelihood >= fits.floor,
            simulator_steps=problem.budget.steps,
            seconds=time.monotonic() - self.started,
            stopped_by=search.stopped_by,
            curve=search.curve,
            results={**results, "expert": Result()},
        )
        return Run(policy, il, self.demos, settings, summary, {})

    def _judge(self, run: Run, judge: Judge, deadline: float) -> None:
        players: dict[str, Player] = {"policy": run.policy, "il": run.il}
        if run.settings.expert:
            players["expert"] = run.settings.expert
        episodes = run.settings.eval_episodes

        def share(stage: str, parts: int) -> Budget:
            now = time.monotonic()
            self.progress.stage = stage
            self.progress.budget = Budget(deadline=now + (deadline - now) / parts)
            return self.progress.budget

        judge.draw_test_pairs(episodes, share("drawing test pairs", len(players) + 2))
        for index, (who, player) in enumerate(players.items()):
            budget = share(f"judging {who}", len(players) + 1 - index)
            run.summary.results[who] = judge.measure(player, self.demos, episodes, budget)
        for index, (who, player) in enumerate(players.items()):
            if replay := judge.replay(player, episodes, share("recording", len(players) - index)):
                run.replays[who] = replay
        run.summary.seconds = time.monotonic() - self.started
