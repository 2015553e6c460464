"""The actor-critic's turns. Nothing here imports JAX until it has one."""

from functools import cached_property
from math import inf
from typing import TYPE_CHECKING

from shail.fitting.baseline import Candidate
from shail.solvers.default.contest import Contest

if TYPE_CHECKING:
    from shail.solvers.default.actor_critic import ActorCritic


class ActorCriticSearch:
    def __init__(self, contest: Contest, updates_per_step: float) -> None:
        self._contest, self._updates_per_step = contest, updates_per_step
        self._last_turn = 0

    @property
    def cost(self) -> float:
        """Nothing: it would learn from any steps, and the others learn from its own."""
        survey = self._contest.survey
        is_done = self._spare_steps < 1 and survey.problem.replay.added < 1.02 * self._last_turn
        return inf if survey.is_flat or is_done else 0

    @property
    def _spare_steps(self) -> float:
        """Those that leave room for a last contest."""
        survey = self._contest.survey
        budget, share = survey.problem.budget, survey.tuning.contest_share[0] / 2
        if not survey.has_limit:
            return inf
        return budget.left - max(share * budget.max_steps, self._contest.champion.length)

    def propose(self) -> Candidate | None:
        """Its first turn learns from what is there, and its last takes all the spare steps."""
        survey, length = self._contest.survey, self._contest.champion.length
        steps = max(survey.tuning.growth * self._actor_critic.age, 2 * length)
        if not self._last_turn:
            steps = 0
        elif self._spare_steps < 1.5 * steps:
            steps = self._spare_steps
        proposal = self._actor_critic.propose(steps)
        self._last_turn = survey.problem.replay.added
        return proposal

    @cached_property
    def _actor_critic(self) -> ActorCritic:
        from shail.solvers.default.actor_critic import ActorCritic

        return ActorCritic(self._contest, self._updates_per_step)
