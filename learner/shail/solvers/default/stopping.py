"""When so little is left to gain that the search should end."""

from shail.solvers.default.contest import SELDOM, Contest

CLOSE = 0.015
"""A gap to the ceiling, as a share of the span of returns."""
LEAST_STEPS = 4000
"""Before this, too little has been tried to believe in the ceiling."""


def is_decided(contest: Contest) -> bool:
    """Whether the champion is near the ceiling.

    One that reaches it in most episodes must reach it in all: the rest are rare failures.
    Any other must have come some way from the start, since one ruinous penalty makes every gap
    look small.
    """
    champion, outlook = contest.champion, contest.outlook
    if contest.problem.budget.steps < LEAST_STEPS:
        return False
    rounds = champion.rounds()
    if not all(contest.is_near_ceiling(champion.returns(count)) for count in rounds[:3]):
        return False
    reached = outlook.reaches_ceiling(champion.so_far)
    if reached.mean() >= 1 - SELDOM:
        return bool(
            reached.all() and outlook.reaches_ceiling(champion.returns(rounds.fourth)).all()
        )
    return _has_closed(contest, 0.25)


def is_close_enough(contest: Contest) -> bool:
    """Whether the last of the gap is not worth what it would cost of the teacher's ways."""
    champion = contest.champion
    return champion is not contest.start and all(
        contest.is_near_ceiling(champion.returns(count), CLOSE) and _has_closed(contest, 0.6)
        for count in champion.rounds()[:3]
    )


def should_retreat_halfway(contest: Contest) -> bool:
    """Whether a start that was near the ceiling has been left, under a cross-validated floor.

    Such pairs invite overfitting, so the floor hides what that small gain cost on fresh ones.
    """
    return (
        contest.problem.fits.reference == "cross-validated"
        and contest.champion is not contest.start
        and contest.is_near_ceiling(contest.start.so_far)
    )


def _has_closed(contest: Contest, share: float) -> bool:
    """Of the gap between the start and the ceiling."""
    first, now = contest.start.so_far.mean(), contest.champion.so_far.mean()
    return bool(now - first > share * (contest.outlook.ceiling - first))
