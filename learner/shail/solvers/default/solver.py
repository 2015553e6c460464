"""The default solver: let a search propose, let the simulator judge, and do that again."""

import logging
from collections.abc import Generator
from math import inf

from shail.fitting.baseline import Candidate
from shail.problem import Found, Problem
from shail.solvers.default.admissible import Admissible
from shail.solvers.default.contest import Contest
from shail.solvers.default.stopping import has_nothing_to_gain
from shail.solvers.default.survey import Survey
from shail.solvers.default.tuning import DEFAULT, Tuning
from shail.solvers.default.turns import Turns

log = logging.getLogger("shail.solver")


def solve(problem: Problem, tuning: Tuning = DEFAULT) -> Generator[Found, None, str]:
    """Yield the champion after each turn, and return why the search ended."""
    pairs, fits = problem.pairs.merged(), problem.fits
    admissible = Admissible.of(pairs, fits.floor, pairs.outputs(fits.reference_weights))
    start = _feasible_start(problem, admissible)
    yield Found(start)

    budget, survey = problem.budget, Survey(problem, admissible, tuning)
    contest = Contest(survey, start)
    turns, has_gained = Turns(contest), True
    yield contest.found
    for _ in range(tuning.most_turns):
        budget.require(1)
        if has_nothing_to_gain(contest, turns, has_gained) or not (record := turns.next()):
            break
        if record.search.cost == inf:
            return "no_gain" if survey.is_flat else "max_steps"
        before, was_flat = budget.steps, survey.is_flat
        proposal = record.search.propose()
        gain = 0.0 if proposal is None else contest.challenge(proposal, record.search)
        has_gained = gain > tuning.headway * survey.span or (was_flat and not survey.is_flat)
        turns.note(record, budget.steps - before, has_gained)
        log.debug("%d steps: %s gained %.4g", budget.steps, type(record.search).__name__, gain)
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
