"""The states that a policy really reaches, and how its episodes went on from each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

import numpy as np

from shail.common.seeds import Series
from shail.data import excerpts
from shail.data.demonstrations import Demonstrations
from shail.data.origins import Origins
from shail.policies.policy import Policy
from shail.rewards.reward import Reward, Steps
from shail.simulation.actors import Moment, Policies
from shail.simulation.budget import Budget
from shail.simulation.simulator import Simulator
from shail_protocol.environment import Environment
from shail_protocol.episodes import TERMINATED, Floats, Integers, Rollouts, Seeds

EPISODES, FEWEST_STEPS, MOST_STEPS = 5, 1000, 5000
"""The play from which questions are chosen: so many horizons, within these limits."""
STATES_A_QUESTION = 20
DISCOUNT = 0.8
"""A choice is held to account for the next few steps."""


@dataclass(frozen=True)
class Visits:
    policy: Policy
    seeds: Seeds
    rollouts: Rollouts
    rewards: Floats
    """The shaping reward of each step."""

    @cached_property
    def times(self) -> Integers:
        """Of every step, within its episode."""
        rollouts = self.rollouts
        return np.arange(rollouts.steps) - rollouts.first_steps[rollouts.episode_of_step]

    @cached_property
    def steps(self) -> Integers:
        """Those at which the policy decided."""
        return np.flatnonzero(self.times % self.policy.repeat == 0)

    @cached_property
    def decisions(self) -> Demonstrations:
        """With the policy's own actions."""
        codes = np.asarray(self.rollouts.actions)[self.steps]
        rows, columns = self.rollouts.rows_before[self.steps], self.rollouts.columns
        legal, candidates = (
            columns[name][rows] if name in columns else None for name in ("legal", "candidates")
        )
        return Demonstrations(
            columns["features"][rows],
            self.policy.action_space.values(codes),
            self.rollouts.episode_of_step[self.steps],
            legal=legal,
            candidates=candidates,
        )

    @cached_property
    def returns(self) -> Floats:
        """From each decision on, as a discounted mean. An episode that was cut off is taken to go
        on as it had been going."""
        from scipy.signal import lfilter  # It is slow to import, and most trainings never ask.

        episodes = np.split(self.rewards, self.rollouts.first_steps[1:])
        returns = []
        for rewards, ending in zip(episodes, self.rollouts.endings, strict=True):
            tail = DISCOUNT * rewards.mean() * (ending != TERMINATED)
            returns.append(
                lfilter([1 - DISCOUNT], [1, -DISCOUNT], rewards[::-1], zi=[tail])[0][::-1]
            )
        return np.asarray(np.concatenate(returns)[self.steps])

    def moment(self, decision: int, names: Sequence[str]) -> Moment:
        """As an actor would meet it, with these columns."""
        step, rollouts = self.steps[decision], self.rollouts
        episode = self.decisions.episodes[[decision]]
        columns = {name: rollouts.columns[name][step + episode] for name in names}
        last = np.asarray(rollouts.actions)[[step - 1]]
        return Moment(columns, episode, self.seeds[episode], last, int(self.times[step]))

    def singly(self, chosen: Integers) -> Demonstrations:
        """These decisions, each as an excerpt with the lead-up that the policy saw."""
        decisions, some = self.decisions, self.decisions[chosen]
        lengths = np.minimum(self.times[self.steps] // self.policy.repeat, self.policy.history - 1)
        some.episodes = np.arange(len(chosen)) + 1
        some.origins = Origins.within("pair", some.episodes)
        some.lead_ups = excerpts.as_array(
            [
                excerpts.lead_up_of(decisions.features, decisions.actions, at, lengths[at])
                for at in chosen
            ]
        )
        return some


def steps_to_play(environment: Environment, questions: int) -> int:
    usual = int(np.clip(EPISODES * environment.horizon, FEWEST_STEPS, MOST_STEPS))
    return max(usual, STATES_A_QUESTION * questions)


def visit(
    sim: Simulator,
    policy: Policy,
    shaping: Reward | None,
    steps: int,
    series: Series,
    budget: Budget,
    adviser: str = "",
) -> Visits:
    """Play about so many steps, and none beyond the budget.

    With one of the simulator's experts as `adviser`, its actions come along as `advice`.
    """
    environment = sim.environment
    columns = [*environment.observed, *(shaping.columns if shaping else ())]
    columns += ["advice"] if adviser else []
    seeds, chunks, played = series.take(0), list[Rollouts](), 0
    while played < steps and budget.left >= 1:
        horizon = min(environment.horizon, steps)
        count = ceil((steps - played) / (played / len(seeds) if played else horizon))
        if chunks and count * horizon > budget.left:  # Short episodes need not go one at a time.
            horizon = min(horizon, 4 * max(int(chunk.lengths.max()) for chunk in chunks))
        count, horizon = budget.affordable(count, horizon)
        episodes = replace(
            sim.episodes(series.take(count), columns), horizon=horizon, expert=adviser
        )
        chunks += sim.roll_out(episodes, Policies(policy), tick=budget.spend)
        seeds, played = np.append(seeds, episodes.seeds), sum(chunk.steps for chunk in chunks)
    rollouts = Rollouts.join(chunks)
    rewards = shaping.of_steps(Steps.of(environment, rollouts)) if shaping else np.zeros(played)
    return Visits(policy, seeds, rollouts, rewards)
