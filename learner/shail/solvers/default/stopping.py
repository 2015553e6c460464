"""When so little is left to gain that the search should end."""

import numpy as np

from shail.solvers.default.contest import Contest
from shail.solvers.default.turns import Turns

CLOSED = 0.6
"""The share of the gap from the start to the ceiling that a champion near it must have closed.
One ruinous penalty makes every gap look small."""

UNRIVALLED = 0.8
"""Past this share of the way to the best episode, a search that has yet to try is not awaited."""


def has_nothing_to_gain(contest: Contest, turns: Turns, has_gained: bool) -> bool:
    """`has_gained` is of the last turn."""
    survey, champion, gained_at = contest.survey, contest.champion, turns.gained_at
    tuning, budget = survey.tuning, survey.problem.budget
    patience = max(tuning.least_patience, tuning.idle_episodes * champion.length, gained_at)
    # Steps that were offered are there to be used, and the first gain is the hardest to find.
    if survey.has_limit or (champion is contest.start and not survey.is_flat):
        patience = np.clip(budget.max_steps, patience, 4 * patience)
    patience *= tuning.flat_patience if survey.is_flat else 1
    is_idle = budget.steps - gained_at > patience and not survey.is_improving
    if is_idle and (turns.all_have_tried or contest.has_closed(UNRIVALLED)):
        return True
    # If most episodes reach the ceiling, the rest are rare failures, and worth mending.
    is_short = np.median(champion.returns()) < survey.ceiling
    settles = is_short and not (has_gained or survey.has_limit)
    return _is_near_ceiling(contest, tuning.near if settles else tuning.close)


def _is_near_ceiling(contest: Contest, share: float) -> bool:
    """A ceiling below 0 is none, since a shorter episode would earn more. And if every reward so
    far was 0, the first may be yet to be found."""
    survey, champion = contest.survey, contest.champion
    if survey.ceiling < 0 or not survey.span:
        return False
    span = max(survey.highest, 0) - min(survey.lowest, 0)

    def is_near() -> bool:
        most = min(share * span, (1 - CLOSED) * (survey.ceiling - contest.start.returns().mean()))
        return bool(survey.ceiling - champion.returns().mean() <= most + 1e-9 * span)

    for count in contest.rounds(champion.length)[1:5]:
        if not is_near():
            return False
        champion.returns(contest.seeds(count))
    return is_near()
