"""A shaping reward that is silent, or that fights the teacher."""

from math import sqrt

import numpy as np

from shail.common.formatting import counted, number
from shail.runs.diagnosis.case import Case, Finding
from shail.runs.diagnosis.standing import Gap, Standing, gap

SILENT = 0.98
"""The share of episodes that earn the same."""
CLEAR_LEAD = 0.5
"""In standard deviations of an episode's shaping reward."""
FAR_AHEAD = 0.3
"""As a share of the way from random play to the policy."""

_FEWEST_EPISODES = 5


def silence(case: Case) -> Finding | None:
    horizon = case.problem.horizon
    returns = [e.rewards.sum() for e in case.trained if e.terminated or e.steps >= horizon]
    if len(returns) < _FEWEST_EPISODES:
        return None
    alike = np.isclose(returns, usual := float(np.median(returns)), rtol=1e-3, atol=0)
    if alike.mean() < SILENT:
        return None
    return _finding(
        case,
        f"The shaping reward is silent: {alike.sum():,} of {counted(len(returns), 'episode')} in "
        f"training earned the same, {number(usual)}.",
        "Reward progress at each step",
    )


def opposition(case: Case, standing: Standing) -> Finding | None:
    """Whether it clearly rates the teacher below a policy that is not known to be better."""
    own, found = case.result, standing.gap
    rated = _rated(case, standing)
    deviation = (own.shaping_ci or 0) * sqrt(own.episodes) / 1.96
    if not (found and rated and -rated.size > max(rated.chance, CLEAR_LEAD * deviation)):
        return None
    if found.measure == "score":
        is_wrong = found.is_clear and standing.share(found) > 0.02
    else:
        is_far = -rated.size > FAR_AHEAD * (rated.own - standing.bottom("shaping"))
        is_wrong = is_far and own.score is None
    if not is_wrong:
        return None
    return _finding(
        case,
        f"The shaping reward fights the teacher: it gives {rated.rival} {number(rated.target)} "
        f"an episode, and the policy {number(rated.own)}.",
        "If the teacher is right, train afresh without the term that counts against that",
    )


def indifference(case: Case, standing: Standing) -> Finding | None:
    """Whether it is content with a policy that falls short by the score."""
    rated = _rated(case, standing)
    if not (standing.is_short and rated and standing.gap != rated) or standing.is_wide(rated):
        return None
    if standing.gap and standing.share(rated) > standing.share(standing.gap) / 3:
        return None
    return _finding(
        case,
        f"The shaping reward is silent on what is missing: it gives {rated.rival} "
        f"{number(rated.target)} an episode, and the policy {number(rated.own)}.",
        "Add a term for that",
    )


def _rated(case: Case, standing: Standing) -> Gap | None:
    """The gap in shaping value, to the same rival as the standing's."""
    if standing.gap and standing.gap.rival == "cloning":
        return gap("shaping", case.result, "cloning", case.run.summary.results["il"])
    return gap("shaping", case.result, *standing.teacher)


def _finding(case: Case, evidence: str, remedy: str) -> Finding:
    advice = f"{remedy}, in a new --shaping; to see what that may use:"
    return Finding("shaping", evidence, advice, command=("describe", case.run.summary.env))
