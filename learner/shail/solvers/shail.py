"""The default solver. `docs/method.md` gives the reasons for its parts."""

from collections.abc import Callable, Generator, Iterator
from functools import partial
from itertools import islice

from shail.problem import Found, Problem
from shail.solvers.admissible import Admissible
from shail.solvers.contest import Contest
from shail.solvers.cross_entropy import cross_entropy_search, dimensions, search_from_simplest
from shail.solvers.natural_gradient import exploring_temperature, natural_gradient_ascent
from shail.solvers.stopping import has_little_to_show, is_close_enough, is_decided
from shail.solvers.workspace import Workspace
from shail_protocol.episodes import Floats

Search = Callable[[Workspace, Floats], Iterator[Floats]]
"""Given weights to start from, a search proposes better ones, without end."""

PATIENCE = 3
"""A search is stopped when this many of its proposals in a row have gained nothing.
Near the ceiling of returns, one is enough."""
MOST_PROPOSALS = 25
MOST_RESTARTS = 2
FEW_DIMENSIONS, MOST_DIMENSIONS = 20, 60
"""Cross-entropy search goes first up to the one, and is left out beyond the other."""


def solve(problem: Problem) -> Iterator[Found]:
    """Start from the admissible policy nearest cloning's, and leave it only for confirmed gains."""
    admissible = Admissible.of(problem)
    start = admissible.project(problem.start, member=problem.fits.reference_weights)
    contest = Contest(problem, admissible.scaled_to_floor(start))
    yield contest.found
    contest.open()

    improve = partial(_improve, problem, admissible, contest)
    few = dimensions(start) <= FEW_DIMENSIONS
    if few and (yield from improve(search_from_simplest, may_hurry=True, centring=1)):
        yield from improve(search_from_simplest)  # The survey now sees what a better policy does.
    for _ in range(MOST_RESTARTS):
        yield from improve(natural_gradient_ascent)
        if is_close_enough(contest) or dimensions(start) > MOST_DIMENSIONS:
            break
        if not (yield from improve(cross_entropy_search)):
            break

    if dimensions(start) > MOST_DIMENSIONS and has_little_to_show(contest):
        halfway = (contest.start.weights + contest.champion) / 2
        if admissible.contains(halfway):
            contest.settle_for(admissible.scaled_to_floor(halfway))
            yield contest.found


def _improve(
    problem: Problem,
    admissible: Admissible,
    contest: Contest,
    search: Search,
    may_hurry: bool = False,
    centring: int = 0,
) -> Generator[Found, None, bool]:
    """Let one search challenge the champion until it stops gaining. Say whether it ever gained.

    One that has reached a plateau gets `centring` more proposals, to drift to its sturdy middle.
    """
    if is_decided(contest):
        return False
    start = contest.champion
    explorer = start / exploring_temperature(admissible.pairs.logits(start))
    space = Workspace(problem, admissible, contest.outlook, explorer, may_hurry)
    whiten, restore = space.whitening.weights, space.whitening.restore

    gains = failures = 0
    for proposal in islice(search(space, whiten(start)), MOST_PROPOSALS):
        challenger = restore(space.admissible.project(proposal, member=whiten(contest.champion)))
        # Rounding can leave it outside, where the survey and the pairs differ vastly in scale.
        gained = admissible.contains(challenger) and contest.challenge(
            admissible.scaled_to_floor(challenger), favoured=gains > 0
        )
        yield contest.found
        gains, failures = (gains + 1, 0) if gained else (gains, failures + 1)
        space.stalled = not gained and not contest.is_near_ceiling()
        if search is natural_gradient_ascent and is_close_enough(contest):
            break
        settled = failures > (centring if gains else 0)
        if failures == PATIENCE or (settled and is_decided(contest)):
            break
    return gains > 0
