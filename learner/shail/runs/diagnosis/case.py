"""What a diagnosis has to go by, and what it gives."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from shail.common.seeds import Series
from shail.problem import Problem
from shail.rewards.reward import Reward
from shail.runs.record import RunRecord
from shail.runs.results import Result
from shail.simulation.actors import Policies
from shail.simulation.budget import Budget, BudgetSpent
from shail.simulation.replay import Episode
from shail.solvers.default.survey import RANDOM_SPREAD
from shail_protocol.episodes import TERMINATED, Rollouts

type Changes = dict[str, object]
"""Arguments of `shail.train`."""

_RANDOM_EPISODES = 20


class Finding(NamedTuple):
    cause: str
    evidence: str
    """A sentence."""
    advice: str = ""
    """A sentence, which leads up to the command if there is one."""
    retrain: Changes | None = None
    """With what to continue the run."""
    command: tuple[str, ...] = ()
    """Or else what follows `shail`."""


@dataclass
class Case:
    """A training that is over. The problem's budget is now that of the diagnosis."""

    run: RunRecord
    problem: Problem
    score: Reward | None
    has_expert: bool
    trained: list[Episode] = field(init=False)
    """The replay, as the search left it."""
    kept: list[Episode] = field(init=False)
    """The policy's worst episodes, and a few usual ones."""

    def __post_init__(self) -> None:
        self.trained = self.problem.replay.latest()
        own = self.run.replays.get("policy")
        self.kept = self._episodes_of(own.rollouts if own else None)

    @property
    def rewards(self) -> dict[str, Reward]:
        return {"shaping": self.problem.shaping} | ({"score": self.score} if self.score else {})

    @property
    def result(self) -> Result:
        return self.run.summary.results["policy"]

    @property
    def length(self) -> float:
        """Of the policy's mean episode, in steps."""
        return self.result.episode_length or self.problem.horizon

    @property
    def episodes(self) -> list[Episode]:
        return self.trained + self.kept

    def sample(self, decisions: int) -> list[Episode]:
        """From all through the search, about so many decisions. Then the policy's worst episode."""
        stride = sum(len(episode.rewards) for episode in self.trained) // decisions + 1
        return self.trained[::stride] + self.kept[:1]

    @cached_property
    def charge(self) -> float:
        """What a step's reward counts from: the worst one, where ending early must not pay."""
        if not self.problem.charges_early_endings:
            return 0.0
        return min(float(episode.rewards[:-1].min(initial=0)) for episode in self.trained)

    @cached_property
    def random_play(self) -> Rollouts | None:
        """On the first episodes that judged the policy, as far as a third of the budget allows."""
        problem, sim = self.problem, self.problem.simulator
        spreads, horizon = RANDOM_SPREAD * problem.distribution.scale, sim.environment.horizon
        policy = replace(problem.policy(0 * problem.start), sample=True, spreads=spreads)
        columns = [*sim.environment.observed, *sim.environment.signal_names]
        series, left = (
            Series(problem.seed, "evaluation"),
            min(self.result.episodes, _RANDOM_EPISODES),
        )
        budget, chunks = Budget(problem.budget.left // 3, problem.budget.deadline), list[Rollouts]()
        with suppress(BudgetSpent):
            while left:
                count, steps = budget.affordable(left, horizon)
                episodes = sim.episodes(series.take(count), columns, test=True)
                episodes, left = replace(episodes, horizon=steps), left - count
                for chunk in sim.roll_out(episodes, Policies(policy), False, budget.spend):
                    if steps == horizon or (chunk.endings == TERMINATED).all():
                        chunks.append(chunk)
        problem.budget.steps += budget.steps
        return Rollouts.join(chunks) if chunks else None

    @cached_property
    def random_episodes(self) -> list[Episode]:
        return self._episodes_of(self.random_play)

    def _episodes_of(self, rollouts: Rollouts | None) -> list[Episode]:
        if not rollouts:
            return []
        self.problem.recall(rollouts)
        return self.problem.replay.latest()[-len(rollouts) :]

    def whole_return(self, episode: Episode) -> float:
        """Had it gone on as it began, where the search cut it short."""
        stretch = 1 if episode.terminated else max(self.length / episode.steps, 1)
        return float(episode.rewards.sum() * stretch)
