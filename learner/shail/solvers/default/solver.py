"""The default solver: let a search propose, let the simulator judge, and do that again."""

import logging
from collections.abc import Generator
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING, Protocol

from shail.fitting.baseline import Candidate
from shail.problem import Found, Problem
from shail.solvers.default.admissible import Admissible
from shail.solvers.default.contest import Contest, Outcome
from shail.solvers.default.cross_entropy import CrossEntropy, free_weights
from shail.solvers.default.model_search import ModelSearch
from shail.solvers.default.natural_gradient import NaturalGradient
from shail.solvers.default.stopping import has_nothing_to_gain
from shail.solvers.default.survey import Survey
from shail.solvers.default.tuning import Tuning

if TYPE_CHECKING:
    from shail.solvers.default.actor_critic import ActorCritic

log = logging.getLogger("shail.solver")


class Search(Protocol):
    @property
    def cost(self) -> float:
        """About how many steps its next proposal will take. Infinity, if it has none to make."""
        ...

    def propose(self) -> Candidate | None:
        """Play, learn from the replay, and give a feasible policy if it has found one."""
        ...


@dataclass
class Record:
    """How a search has fared since it last gained."""

    search: Search
    steps: int = 0
    holds_title: bool = False


def solve(problem: Problem, tuning: Tuning = Tuning()) -> Generator[Found, None, str]:  # noqa: B008
    """Yield the champion after each turn, and return why the search ended."""
    pairs, fits = problem.pairs.merged(), problem.fits
    admissible = Admissible.of(pairs, fits.floor, pairs.outputs(fits.reference_weights))
    start = _feasible_start(problem, admissible)
    yield Found(start)

    budget, contest = problem.budget, Contest(Survey(problem, admissible, tuning), start)
    records, gained_at = [Record(search) for search in _searches(contest)], 0
    yield contest.found
    for _ in range(tuning.most_turns):
        record = min(records, key=lambda record: record.steps + record.search.cost, default=None)
        if not record or record.search.cost == inf or has_nothing_to_gain(contest, gained_at):
            break
        before, champion, was_flat = budget.steps, contest.champion, contest.survey.is_flat
        proposal, outcome = record.search.propose(), Outcome.LOSS
        if proposal is not None:
            outcome = contest.challenge(proposal, wins_ties=record.holds_title)
        record.steps += budget.steps - before
        if outcome is Outcome.GAIN or (was_flat and not contest.survey.is_flat):
            record.steps, gained_at = 0, budget.steps
        if contest.champion is not champion:
            for other in records:
                other.holds_title = other is record
        log.debug(
            "%d steps: %s, %s; V is %.4g, trust %.2f",
            budget.steps,
            type(record.search).__name__,
            outcome.name,
            contest.found.value,
            contest.survey.trust,
        )
        yield contest.found
    else:
        return "max_turns"
    return "converged" if contest.champion is not contest.start else "no_gain"


def _feasible_start(problem: Problem, admissible: Admissible) -> Candidate:
    """The policy nearest to cloning's, or to that of the run to continue."""
    if problem.start_network:
        from shail.solvers.default.network import feasible_network

        if network := feasible_network(problem, problem.start_network):
            return network
    near = admissible.project(problem.start, member=problem.fits.reference_weights)
    return admissible.feasible_form(near)


def _searches(contest: Contest) -> list[Search]:
    problem, tuning = contest.survey.problem, contest.survey.tuning
    is_linear = "linear" in problem.baseline.kinds
    is_small = is_linear and free_weights(problem.distribution, problem.start) <= tuning.few_weights
    updates = problem.updates_per_step
    if updates is None:
        is_cheap = problem.simulator.environment.cheap_steps and is_linear
        updates = 0 if is_cheap else tuning.updates_per_step
    suitable: dict[str, Search] = {}
    if is_small:
        suitable |= {"model": ModelSearch(contest), "cross-entropy": CrossEntropy(contest)}
    if is_linear:
        suitable["natural gradient"] = NaturalGradient(contest)
    if updates:
        suitable["actor-critic"] = ActorCriticSearch(contest, updates)
    return [suitable[name] for name in tuning.searches if name in suitable]


class ActorCriticSearch:
    """The actor-critic's turns. It is made at its first, since that imports JAX."""

    def __init__(self, contest: Contest, updates_per_step: float) -> None:
        self._contest, self._updates_per_step = contest, updates_per_step
        self._last_turn = 0

    @property
    def cost(self) -> float:
        """Its last turn takes all the steps that the last contest can spare."""
        contest, survey = self._contest, self._contest.survey
        added, length = survey.problem.replay.added, contest.champion.length
        wanted = (
            max(self._last_turn * (1 + survey.tuning.growth), self._last_turn + 4 * length) - added
        )
        spare = survey.problem.budget.left - max(contest.allowance / 2, length)
        return inf if survey.is_flat else max(spare if spare < 1.5 * wanted else wanted, 1)

    def propose(self) -> Candidate | None:
        steps = self.cost
        proposal = self._actor_critic.propose(steps)
        self._last_turn = self._contest.survey.problem.replay.added
        return proposal

    @cached_property
    def _actor_critic(self) -> ActorCritic:
        from shail.solvers.default.actor_critic import ActorCritic

        return ActorCritic(self._contest, self._updates_per_step)
