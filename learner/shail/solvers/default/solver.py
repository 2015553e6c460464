"""The default solver: let a search propose, let the simulator judge, and do that again."""

import logging
from collections.abc import Generator
from dataclasses import dataclass
from math import inf
from typing import Protocol

from shail.fitting.baseline import Candidate
from shail.problem import Found, Problem
from shail.solvers.default.admissible import Admissible
from shail.solvers.default.contest import Contest, Outcome
from shail.solvers.default.cross_entropy import CrossEntropy, free_weights
from shail.solvers.default.natural_gradient import NaturalGradient
from shail.solvers.default.stopping import has_nothing_to_gain
from shail.solvers.default.survey import Survey
from shail.solvers.default.tuning import Tuning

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
    failures: int = 0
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
        if has_nothing_to_gain(contest, gained_at) or not (record := _next(records, contest)):
            break
        before, champion = budget.steps, contest.champion
        proposal = record.search.propose()
        outcome = Outcome.LOSS
        if proposal is not None:
            outcome = contest.challenge(proposal, wins_ties=record.holds_title)
        record.steps, record.failures = record.steps + budget.steps - before, record.failures + 1
        if outcome is Outcome.GAIN:
            record.steps, record.failures, gained_at = 0, 0, budget.steps
        if contest.champion is not champion:
            for other in records:
                other.holds_title = other is record
        log.debug(
            "%d steps: %s, %s; V is %.4g",
            budget.steps,
            type(record.search).__name__,
            outcome.name,
            contest.found.value,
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
    suitable: dict[str, Search] = {}
    if is_small:
        suitable["cross-entropy"] = CrossEntropy(contest)
    if is_linear:
        suitable["natural gradient"] = NaturalGradient(contest)
    return [suitable[name] for name in tuning.searches if name in suitable]


def _next(records: list[Record], contest: Contest) -> Record | None:
    """The search that will have spent the least since it last gained."""
    tuning = contest.survey.tuning
    active = [r for r in records if r.failures < tuning.patience and r.search.cost < inf]
    return min(active, key=lambda record: record.steps + record.search.cost, default=None)
