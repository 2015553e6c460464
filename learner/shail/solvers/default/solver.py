"""The default solver. `docs/method.md` gives the reasons for its parts."""

from collections.abc import Callable, Generator, Iterator
from itertools import islice

from shail.problem import Found, Problem
from shail.solvers.default.admissible import Admissible
from shail.solvers.default.contest import Contest
from shail.solvers.default.cross_entropy import (
    cross_entropy_search,
    free_weights,
    search_from_simplest,
)
from shail.solvers.default.natural_gradient import exploring_temperature, natural_gradient_ascent
from shail.solvers.default.regulator import guess_regulator
from shail.solvers.default.stopping import is_close_enough, is_decided, should_retreat_halfway
from shail.solvers.default.workspace import Workspace
from shail_protocol.episodes import Floats

type Search = Callable[[Workspace, Floats], Iterator[Floats]]
"""Given weights to start from, a search proposes better ones."""

FEW_WEIGHTS = 20
"""With up to so many free weights, the searches that need no gradient go first."""
MANY_WEIGHTS = 60
"""With more, they are left out."""
PATIENCE = 3
"""A search is stopped when this many of its proposals in a row have gained nothing."""
MOST_PROPOSALS = 25
MOST_PASSES = 2


def solve(problem: Problem) -> Iterator[Found]:
    """Start from the admissible policy nearest cloning's, and leave it only for confirmed gains."""
    admissible = Admissible.of(problem)
    start = admissible.project(problem.start, member=problem.fits.reference_weights)
    contest = Contest(problem, admissible, start)
    yield contest.found
    contest.open()

    if free_weights(start) <= FEW_WEIGHTS:
        if contest.start.ends_early or not problem.is_hurried:
            yield from _improve(contest, guess_regulator)
        yield from _improve(contest, search_from_simplest)

    if free_weights(start) <= MANY_WEIGHTS:
        for _ in range(MOST_PASSES):
            yield from _improve(contest, natural_gradient_ascent, until=is_close_enough)
            if is_close_enough(contest) or not (yield from _improve(contest, cross_entropy_search)):
                break
    else:
        yield from _improve(contest, natural_gradient_ascent, until=is_close_enough)
        if should_retreat_halfway(contest):
            contest.settle_for((contest.start.weights + contest.champion.weights) / 2)
            yield contest.found


def _improve(
    contest: Contest, search: Search, until: Callable[[Contest], bool] = lambda _: False
) -> Generator[Found, None, bool]:
    """Let one search challenge the champion until it stops gaining. Say whether it ever gained."""
    if is_decided(contest):
        return False
    start, admissible = contest.champion.weights, contest.admissible
    explorer = start / exploring_temperature(admissible.pairs.logits(start))
    space = Workspace(contest.problem, admissible, contest.outlook, explorer)
    whiten, restore = space.whitening.weights, space.whitening.restore

    has_gained, failures = False, 0
    for proposal in islice(search(space, whiten(start)), MOST_PROPOSALS):
        challenger = space.admissible.project(proposal, member=whiten(contest.champion.weights))
        gained = contest.challenge(restore(challenger), wins_ties=has_gained)
        yield contest.found
        has_gained, failures = has_gained or gained, 0 if gained else failures + 1
        space.stalled = not gained and not contest.is_near_ceiling(contest.champion.so_far)
        if until(contest) or failures == PATIENCE or (failures and is_decided(contest)):
            break
    return has_gained
