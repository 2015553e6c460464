"""Natural policy gradient, with each step projected back among admissible weights.

For a log-linear policy its direction is the weights of a linear fit to Q (Q-NPG: Agarwal, Kakade,
Lee and Mahajan 2021). Two critics each learn from half of the episodes, so that where they
disagree we know it for noise.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shail.fitting.likelihood import Pairs
from shail.problem import Experience
from shail.simulation.replay import Episode, Transitions
from shail.solvers.default.contest import Contest
from shail.solvers.default.critic import DISCOUNT, LinearCritic
from shail.solvers.default.linear import WhitenedSpace, softening
from shail_protocol.episodes import Floats


class GradientSettings(NamedTuple):
    exploration: float
    """As a multiple of the usual share of choices that explore."""
    ridge: float
    """The critics' penalty. A heavy one keeps rare, ruinous steps from drowning the rest."""
    caution: float
    """A step is multiplied by the critics' agreement, to this power."""


USUAL, STALLED = GradientSettings(1, 0.003, 4), GradientSettings(2.25, 0.01, 2)
DRAWING = GradientSettings(0.5, 0.03, 2)
"""For a policy that will draw its actions: it explores by itself, and its returns are noisy."""

STEP_KL = 0.3
MOST_DECISIONS, MOST_NUMBERS = 16_000, 4 * 10**6
"""Of the replay, what the critics learn from. The numbers are those of the inputs."""


class NaturalGradient:
    def __init__(self, contest: Contest) -> None:
        self._contest, self._survey = contest, contest.survey
        self._problem, self._tuning = contest.survey.problem, contest.survey.tuning
        self._critics = [LinearCritic(*self._problem.start.shape) for _ in range(2)]
        self._has_begun = False
        self._known: dict[int, tuple[Episode, Floats]] = {}

    @property
    def cost(self) -> float:
        """With no reward in sight there is no gradient, so any other search should go first."""
        is_flat = self._survey.is_flat
        return self._survey.turn_steps * (self._tuning.flat_patience if is_flat else 1)

    def propose(self) -> Floats | None:
        """Take a step after each batch, and propose the mean weights of a few."""
        champion, budget = self._contest.champion, self._problem.budget
        if not self._has_begun:
            self._space = WhitenedSpace(self._survey)
            self._weights = self._space.member(champion.weights)
        is_stalled, self._has_begun = self._has_begun and champion.author is not self, True
        settings = DRAWING if self._problem.acting.sample else STALLED if is_stalled else USUAL
        visited, batch = [], self._survey.turn_steps / self._tuning.batches_a_proposal
        for _ in range(self._tuning.batches_a_proposal):
            steps = min(batch, budget.left - self._contest.allowance / 2)
            self._weights = self._step(settings, steps)
            visited.append(self._weights)
            if steps < batch:
                break
        return self._space.proposal(np.mean(visited, axis=0))

    def _step(self, settings: GradientSettings, steps: float) -> Floats:
        problem, space, weights = self._problem, self._space, self._weights
        recent = self._experience(problem.replay.latest(self._tuning.batch_steps)).pairs
        share = settings.exploration * self._tuning.exploration
        factors = softening(recent.distribution, recent.outputs(weights), share)[:, None]
        if problem.acting.sample:  # It is judged as it stands, so never explore less.
            factors = factors.clip(max=1)
        explorer = weights * factors
        batch = self._survey.explore(space.restore(explorer), steps)
        episodes = problem.replay.latest(min(MOST_DECISIONS, MOST_NUMBERS // weights.shape[1]))
        first, second = (
            critic.learn(self._experience(episodes[k::2] or episodes), explorer, settings.ridge)
            for k, critic in zip(np.roll([0, 1], len(episodes)), self._critics, strict=True)
        )
        step = _step(explorer, self._experience(batch).pairs, first, second, settings.caution)
        self._known = {id(episode): self._known[id(episode)] for episode in episodes}
        return space.admissible.project(weights + step / factors, member=weights)

    def _experience(self, episodes: list[Episode]) -> Experience:
        steps = self._survey.endings.transitions(episodes, DISCOUNT)
        inputs = np.vstack([self._whitened(episode) for episode in episodes])
        pairs = replace(self._problem.pairs_of(steps), inputs=inputs)
        return Experience(pairs, steps.rewards, steps.lengths)

    def _whitened(self, episode: Episode) -> Floats:
        """An episode serves many steps of the search, so its inputs are worked out once."""
        if id(episode) not in self._known:
            inputs = self._problem.experience_of(Transitions.of([episode])).pairs.inputs
            self._known[id(episode)] = episode, self._space.whitening.inputs(inputs)
        return self._known[id(episode)][1]


def _step(weights: Floats, pairs: Pairs, first: Floats, second: Floats, caution: float) -> Floats:
    """A step of at most `STEP_KL` between two directions, shortened as far as they disagree."""
    direction = _without_noisy_inputs((first + second) / 2, (first - second) / 2)
    changes = pairs.products(np.stack([first, second, direction]))
    moves = pairs.distribution.fisher_product(pairs.outputs(weights), changes)
    fisher = np.einsum("ina,jna->ij", changes, moves) / len(pairs)
    if fisher[0, 1] <= 0 or fisher[2, 2] <= 0:
        return np.zeros_like(weights)
    agreement = fisher[0, 1] / fisher[:2, :2].mean()
    return np.asarray(direction * np.sqrt(2 * STEP_KL / fisher[2, 2]) * agreement**caution)


def _without_noisy_inputs(direction: Floats, noise: Floats) -> Floats:
    """Shrink each input's weights by the share of them that is noise, as a Wiener filter does."""
    power, noise_power = (direction**2).sum(axis=0), (noise**2).sum(axis=0)
    noisy = np.divide(noise_power, power, out=np.ones_like(power), where=noise_power < power)
    return np.asarray(direction * (1 - noisy))
