"""The default solver: let a search propose, let the simulator judge, and do that again."""

import logging
from collections.abc import Generator
from dataclasses import dataclass
from math import inf
from typing import Protocol

from shail.fitting.baseline import Candidate
from shail.problem import Found, Problem
from shail.solvers.default.actor_critic_search import ActorCriticSearch
from shail.solvers.default.admissible import Admissible
from shail.solvers.default.contest import Contest
from shail.solvers.default.cross_entropy import CrossEntropy
from shail.solvers.default.model_search import ModelSearch
from shail.solvers.default.natural_gradient import NaturalGradient
from shail.solvers.default.stopping import has_nothing_to_gain
from shail.solvers.default.survey import Survey
from shail.solvers.default.tuning import DEFAULT, Tuning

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
    wait: float = 0
    """Its first turn comes once each of the others has spent so many steps in vain."""

    @property
    def idle(self) -> float:
        return self.steps + self.search.cost

    def rank(self, steps_left: float) -> tuple[bool, float]:
        """First comes what fits the limit, and then what has cost least since it last gained."""
        return self.search.cost > steps_left, self.idle + self.wait


def solve(problem: Problem, tuning: Tuning = DEFAULT) -> Generator[Found, None, str]:
    """Yield the champion after each turn, and return why the search ended."""
    pairs, fits = problem.pairs.merged(), problem.fits
    admissible = Admissible.of(pairs, fits.floor, pairs.outputs(fits.reference_weights))
    start = _feasible_start(problem, admissible)
    yield Found(start)

    budget, contest = problem.budget, Contest(Survey(problem, admissible, tuning), start)
    records, gained_at, is_stalled = _searches(contest), 0, False
    yield contest.found
    for _ in range(tuning.most_turns):
        budget.require(1)
        record = min(records, key=lambda record: record.rank(budget.left), default=None)
        idle = min((each.idle for each in records), default=0)
        if not record or has_nothing_to_gain(contest, gained_at, idle, is_stalled):
            break
        if record.search.cost == inf:
            return "no_gain" if contest.survey.is_flat else "max_steps"
        before, champion, was_flat = budget.steps, contest.champion, contest.survey.is_flat
        gap = contest.survey.highest - champion.returns().mean()
        proposal = record.search.propose()
        gain = 0.0 if proposal is None else contest.challenge(proposal, record.holds_title)
        record.steps, record.wait = record.steps + budget.steps - before, 0
        is_stalled = gain <= max(tuning.headway * gap, tuning.negligible * contest.survey.span)
        if not is_stalled or (was_flat and not contest.survey.is_flat):
            record.steps, gained_at = 0, budget.steps
        elif contest.survey.is_improving:
            record.steps = 0
        if contest.champion is not champion:
            for other in records:
                other.holds_title = other is record
        name = type(record.search).__name__
        log.debug("%d steps: %s gained %.4g", budget.steps, name, gain)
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


def _searches(contest: Contest) -> list[Record]:
    problem, tuning = contest.survey.problem, contest.survey.tuning
    is_linear = "linear" in problem.baseline.kinds
    is_small = is_linear and problem.distribution.free_weights(problem.start) <= tuning.few_weights
    updates = problem.updates_per_step
    if updates is None:
        is_cheap = problem.simulator.environment.cheap_steps and is_linear
        updates = 0 if is_cheap else tuning.updates_per_step
    suitable: dict[str, Record] = {}
    if is_small:
        suitable["cross-entropy"] = Record(CrossEntropy(contest))
        suitable["model"] = Record(ModelSearch(contest))
    if is_linear:
        suitable["natural gradient"] = Record(NaturalGradient(contest))
    if updates and not (is_linear and problem.acting.candidates):  # Few weights need no critic.
        # It computes far more for each step, so where time counts the quick searches go first.
        waits = is_linear and problem.basis.is_plain and not contest.survey.has_limit
        wait = waits * tuning.direct_turns * tuning.generation_steps
        suitable["actor-critic"] = Record(ActorCriticSearch(contest, updates), wait=wait)
    return [suitable[name] for name in tuning.searches if name in suitable]
