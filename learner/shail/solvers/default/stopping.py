"""When so little is left to gain that the search should end."""

from math import inf

import numpy as np

from shail.solvers.default.contest import Contest

CLOSED = 0.6
"""The share of the gap from the start to the ceiling that a champion near it must have closed.
One ruinous penalty makes every gap look small."""


def has_nothing_to_gain(contest: Contest, gained_at: int) -> bool:
    """`gained_at` is the steps at the last gain, or 0."""
    tuning, budget = contest.survey.tuning, contest.survey.problem.budget
    patience = max(tuning.least_patience, tuning.idle_episodes * contest.champion.length, gained_at)
    if budget.max_steps < inf:  # Steps that were offered are there to be used.
        patience = np.clip(budget.max_steps, patience, 4 * patience)
    patience *= tuning.flat_patience if contest.survey.is_flat else 1
    if budget.steps - gained_at > patience and not contest.survey.is_improving:
        return True
    return _is_near_ceiling(contest)


def _is_near_ceiling(contest: Contest) -> bool:
    """A ceiling below 0 is none, since a shorter episode would earn more. And if every reward so
    far was 0, the first may be yet to be found."""
    survey, champion = contest.survey, contest.champion
    if survey.ceiling < 0 or not survey.span:
        return False
    for count in contest.rounds(champion.length)[1:5]:
        gap = survey.ceiling - champion.returns().mean()
        first_gap = survey.ceiling - contest.start.returns().mean()
        if (
            gap
            > min(survey.tuning.close * survey.span, (1 - CLOSED) * first_gap) + 1e-9 * survey.span
        ):
            return False
        champion.returns(contest.seeds(count))
    return bool(survey.ceiling - champion.returns().mean() <= survey.tuning.close * survey.span)
