"""Whether a policy falls short, and of what."""

from dataclasses import dataclass
from functools import cached_property
from math import hypot
from typing import NamedTuple

import numpy as np

from shail.common.formatting import number
from shail.runs.diagnosis.case import Case
from shail.runs.diagnosis.teacher_value import Earned, earned_by_pairs, teacher_result
from shail.runs.results import Result

SHORT = 0.1
"""A policy falls short if it leaves this share of the gap from random play to its teacher."""


class Gap(NamedTuple):
    """By `score` or by `shaping`, from the policy up to a rival."""

    measure: str
    own: float
    rival: str
    target: float
    chance: float
    """A gap of this size may be luck."""

    @property
    def size(self) -> float:
        return self.target - self.own

    @property
    def is_clear(self) -> bool:
        return self.size > self.chance

    @property
    def figures(self) -> str:
        has = "scores" if self.measure == "score" else "has a shaping value of"
        return f"{has} {number(self.own)}, against {number(self.target)} for {self.rival}"


def gap(measure: str, own: Result, rival: str, theirs: Result) -> Gap | None:
    (value, error), (target, their_error) = (
        (r.score, r.score_ci) if measure == "score" else (r.shaping_value, r.shaping_ci)
        for r in (own, theirs)
    )
    if value is None or target is None:
        return None
    chance = max(hypot(error or 0, their_error or 0), 1e-6 * abs(target))
    return Gap(measure, value, rival, target, chance)


@dataclass
class Standing:
    case: Case

    @cached_property
    def earned(self) -> Earned | None:
        return earned_by_pairs(self.case)

    @cached_property
    def teacher(self) -> tuple[str, Result]:
        """The expert if it played, or else what the demonstrated steps would have earned."""
        expert = self.case.run.summary.results["expert"]
        if expert.episodes:
            return "the expert", expert
        return "the demonstrations (estimated)", teacher_result(self.case, self.earned)

    @cached_property
    def gap(self) -> Gap | None:
        """By the score where a rival has one. Cloning is a rival only where it does better."""
        own, cloned = self.case.result, self.case.run.summary.results["il"]
        if found := gap("score", own, *self.teacher):
            return found
        if (found := gap("score", own, "cloning", cloned)) and self.is_wide(found):
            return found
        return gap("shaping", own, *self.teacher)

    @property
    def is_short(self) -> bool:
        return bool(self.gap and self.is_wide(self.gap))

    @property
    def is_good(self) -> bool:
        """With no rival, it must earn nearly the best reward seen at every step."""
        if not self.gap:
            return self.headroom is not None and self.headroom <= SHORT
        return not self.is_short and self.share(self.gap) <= 2 * SHORT

    @property
    def is_doubtful(self) -> bool:
        """Whether it falls short, or seems to by far."""
        return not self.is_good if self.gap else (self.headroom or 0) > 3 * SHORT

    @cached_property
    def headroom(self) -> float | None:
        """The share of the way up to an episode of nothing but the best step that is left."""
        value, problem = self.case.result.shaping_value, self.case.problem
        if value is None or not self.case.episodes:
            return None
        best = max(episode.rewards.max() for episode in self.case.episodes) / problem.acting.repeat
        ceiling = best * (max(problem.horizon, self.case.length) if best > 0 else self.case.length)
        span = ceiling - self.bottom("shaping")
        return float((ceiling - value) / span) if span > 1e-9 * abs(ceiling) else None

    def is_wide(self, gap: Gap) -> bool:
        return gap.is_clear and self.share(gap) > SHORT

    def share(self, gap: Gap) -> float:
        """Of the way from random play to the rival, what the policy has left to go."""
        if gap.size <= 0:
            return 0.0
        return gap.size / max(gap.target - self.bottom(gap.measure), gap.size)

    def bottom(self, measure: str) -> float:
        """What random play earns or, with no steps to spare for it, the worst that was seen."""
        case = self.case
        if (played := case.random_play) and (reward := case.rewards.get(measure)):
            per_step = measure == "score" and case.run.settings.score_per_step
            return float(
                reward.of_episodes(played).sum() / (played.steps if per_step else len(played))
            )
        lows = [r.worst[measure].value for r in case.run.summary.results.values() if r.worst]
        if measure == "shaping" or (case.score and case.score.text == case.problem.shaping.text):
            returns = sorted(map(case.whole_return, case.episodes))
            lows += [float(np.mean(returns[: len(returns) // 10 + 1]))] if returns else []
        return min(lows, default=0.0)
