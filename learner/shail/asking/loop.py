"""`--ask`: fit, play, ask the expert about a few of the states reached, and fit again."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from math import ceil, inf

import numpy as np
from msgspec.structs import replace

from shail.asking.choosing import Chooser, choose_questions
from shail.asking.visits import Visits, steps_to_play, visit
from shail.build_problem import build_problem
from shail.common.seeds import Series, generator
from shail.data.demonstrations import Demonstrations
from shail.policies.policy import Policy
from shail.policies.rules import Rules
from shail.problem import Found, Problem
from shail.rewards.reward import Reward
from shail.runs.progress import Progress
from shail.runs.results import Summary
from shail.runs.run import Run
from shail.settings import Settings
from shail.simulation.actors import ExpertFunction, find_expert
from shail.simulation.budget import Budget, BudgetSpent
from shail.simulation.simulator import Simulator
from shail.solvers import Solver, clone
from shail_protocol.episodes import Actions, Integers
from shail_protocol.errors import ShailError

PLAY_SHARE = SEARCH_SHARE = 0.25
"""Of the limit on steps, for a method that has a final search to pay for."""


@dataclass
class Asking:
    """After `run`, the final training takes `demos` and `start`, and the steps that are left."""

    sim: Simulator
    demos: Demonstrations
    shaping: Reward
    settings: Settings
    expert: str | ExpertFunction | None
    solver: Solver
    start: Run | Policy | None = None
    choose: Chooser = choose_questions
    asked: int = field(default=0, init=False)
    steps: int = field(default=0, init=False)
    failure: ShailError | None = field(default=None, init=False)
    """What ended it early, after some answers that are worth keeping."""

    def run(self, progress: Progress, deadline: float = inf) -> None:
        """Ctrl-C is noted in `progress`, so that the answers so far can still make a policy."""
        try:
            with suppress(BudgetSpent):
                for _ in self.rounds(progress, deadline):
                    pass
        except KeyboardInterrupt:
            progress.stopped_by = "interrupt"
        except ShailError as error:
            if not self.asked:
                raise
            self.failure = error

    def rounds(self, progress: Progress, deadline: float = inf) -> Iterator[Policy]:
        """Yields the policy of each round, before it plays.

        Cloning is quick and needs no steps, so it plays most rounds. A shaped method then searches,
        and the last round asks about the states to which that leads.
        """
        settings, sizes = self.settings, round_sizes(self.settings.ask, len(self.demos))
        if not sizes:
            return
        if not self.expert:
            raise ShailError(
                "--ask needs someone to ask. Give --expert, or ask a person with `shail ask RUN`."
            )
        for_play = settings.step_limit * (PLAY_SHARE if settings.is_shaped else 1)
        series, rng = Series(settings.seed, "asking"), generator(settings.seed, "questions")
        labelled = settings.retime(self.demos)
        for number, size in enumerate(sizes):
            progress.stage = f"asking the expert: {self.asked:,} of {settings.ask:,} labels"
            count = sum(sizes[: number + 1]) - self.asked
            if for_play < 1:
                return
            if not number and isinstance(self.start, Run):
                policy = self._carried_over(self.start)
            else:
                policy = self._fit(settings.is_shaped and number == len(sizes) - 1, deadline)
            yield policy
            budget = Budget(max(for_play / (len(sizes) - number), min(size, for_play)), deadline)
            steps = steps_to_play(self.sim.environment, count)
            adviser = self.expert if isinstance(self.expert, str) else ""
            try:
                visits = visit(self.sim, policy, self.shaping, steps, series, budget, adviser)
            finally:
                self.steps, for_play = self.steps + budget.steps, for_play - budget.steps
            if len(chosen := self.choose(visits, labelled, count, rng)):
                labelled = Demonstrations.join([labelled, self._ask(visits, chosen)])

    def final_solver(self, problem: Problem) -> Iterator[Found]:
        """After a failure, the answers are kept in a run that is cloning's."""
        if not self.failure:
            return self.solver(problem)
        return _failing(problem, self.failure)

    def account(self, summary: Summary) -> None:
        """Add the asking to the summary of the final training."""
        summary.asked = self.asked
        summary.simulator_steps += self.steps
        summary.curve = [(steps + self.steps, value) for steps, value in summary.curve]

    def _carried_over(self, run: Run) -> Policy:
        """The run's policy, if it can play under this training's settings."""
        policy, settings = run.source or run.policy, self.settings
        wanted = settings.history, settings.action_repeat, settings.never
        is_fit = (policy.history, policy.repeat, policy.never) == wanted
        return policy if is_fit else self._fit(searches=False)

    def _fit(self, searches: bool, deadline: float = inf) -> Policy:
        settings, pairs = self.settings, self.settings.retime(self.demos)
        if searches:  # With a seed of its own, or the final search would meet its episodes again.
            seed = int(generator(settings.seed, "search").integers(2**62))
            settings = replace(settings, seed=seed)
        problem = build_problem(self.sim, pairs, self.shaping, settings, self.start)
        problem.budget = Budget(SEARCH_SHARE * settings.step_limit, deadline)
        policy = problem.acting
        try:
            with suppress(BudgetSpent):
                for found in self.solver(problem) if searches else ():
                    self.start = policy = problem.policy(found.weights)
        finally:
            self.steps += problem.budget.steps
        return policy

    def _ask(self, visits: Visits, chosen: Integers) -> Demonstrations:
        """Returns all the answers. Those that keep the hard rules join the demonstrations."""
        environment, answers = self.sim.environment, visits.singly(chosen)
        codes = self._answers(visits, chosen)
        answers.actions, answers.expert = environment.action_space.values(codes), self.expert
        self.asked += len(chosen)
        rules = Rules.of(self.settings.never, environment)
        if (kept := ~rules.broken(answers.features, codes, answers.candidates).any(axis=1)).any():
            self.demos = Demonstrations.join([self.demos, answers[kept]])
        return answers

    def _answers(self, visits: Visits, chosen: Integers) -> Actions:
        expert = find_expert(self.expert, self.sim.environment)
        needs = expert.needs(self.sim.environment)
        return np.concatenate([expert.act(visits.moment(at, needs)) for at in chosen])


def _failing(problem: Problem, error: ShailError) -> Iterator[Found]:
    yield from clone(problem)
    raise error


def round_sizes(labels: int, pairs: int) -> list[int]:
    """How many to ask for in each round.

    An answer helps most if the next question can build on it, but every round costs a fit. So
    rounds start small, and grow with what is known.
    """
    sizes: list[int] = []
    while left := labels - sum(sizes):
        usual = max(sum(sizes) // 3, pairs // 20, 1)
        sizes.append(min(usual, ceil(labels / 3), left))
    return sizes
