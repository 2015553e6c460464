"""What the critics learn from: a few steps of reward, real or imagined, and where they led."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from shail.fitting.likelihood import Pairs
from shail.fitting.lists import ListPairs
from shail.fitting.networks import Network
from shail.policies.distributions import random_noise
from shail.simulation.replay import Transitions
from shail.solvers.default.dynamics import Dynamics
from shail.solvers.default.survey import Survey
from shail.solvers.default.updates import Batch
from shail_protocol.episodes import Actions, Flags, Floats, Integers

type View = Callable[[Floats], Floats]
"""From a policy's inputs to those of the actor and the critics."""

WANDERING = 8
"""Imagined episodes first stray for up to so many steps, so as to cover more than was played.
Each keeps one draw of its noise all the way, since fresh draws would cancel out."""


def spans_of(steps: Transitions, agrees: Flags, lookahead: int) -> Integers:
    """For each decision, the steps of reward in its target.

    They end before a choice that the actor would not make now (Watkins 1989). Otherwise a good
    action is blamed for the poor play that once followed it.
    """
    ahead = sliding_window_view(np.pad(agrees, (0, lookahead)), lookahead)[: len(agrees), 1:]
    return np.minimum(steps.left, 1 + ahead.cumprod(axis=1).sum(axis=1))


def real_targets(
    steps: Transitions,
    pairs: Pairs,
    view: View,
    taken: Integers,
    discount: float,
    rng: np.random.Generator,
) -> Batch:
    """`taken` is the steps of reward in each target."""
    lookahead, rows = int(taken.max()), np.arange(len(taken))
    rewards = np.pad(steps.rewards, (0, lookahead))
    returns = sum(discount**k * rewards[rows + k] * (k < taken) for k in range(lookahead))
    discounts = discount**taken * ~steps.terminated[rows + taken - 1]
    if isinstance(pairs, ListPairs):  # An episode's last list stands in for the one after it.
        chosen, flags = pairs.shortlists(rows, rng)
        lists, later = view(pairs.inputs)[chosen], rows + np.minimum(taken, steps.left - 1)
        first = chosen == chosen[:, :1]
        return Batch(lists, flags, first & flags, returns, discounts, lists[later], flags[later])
    inputs, before, after = view(steps.inputs), steps.before, steps.before + taken
    legal, reached_legal = None, None
    if steps.legal is not None:  # The last state may allow nothing, and its value is then unused.
        legal, reached_legal = steps.legal[before], steps.legal[after]
    return Batch(
        inputs[before],
        legal,
        np.ascontiguousarray(pairs.targets),
        returns,
        discounts,
        inputs[after],
        reached_legal,
    )


def imagined_targets(
    survey: Survey, dynamics: Dynamics, actor: Network, view: View, starts: Floats, discount: float
) -> Batch:
    """One exploring action in the model, and then the actor's own."""
    distribution, rng = survey.problem.distribution, survey.problem.rng
    low, high = starts.min(axis=0), starts.max(axis=0)
    low, high = low - (high - low) / 4, high + (high - low) / 4

    def draw() -> Floats:
        return random_noise(distribution.space, rng, (len(starts),))

    def act(inputs: Floats, boldness: float, noise: Floats) -> Actions:
        softening = distribution.on_logits(min(1 / boldness, 1))
        outputs = actor(view(inputs).astype(np.float32)) * softening
        return distribution.sample(outputs, noise[: len(inputs)], boldness * survey.noise)

    starts, bent = starts.copy(), draw()
    for share in np.linspace(1, 0, WANDERING + 2)[1:-1] ** 1.5:
        some = starts[: int(share * len(starts))]
        step = dynamics.step(some, act(some, 2, bent))
        np.copyto(some, step.inputs.clip(low, high), where=step.endings[:, None] < 0.5)

    first, inputs = act(starts, 2, draw()), starts
    returns, discounts = np.zeros(len(starts)), np.ones(len(starts))
    charge = survey.endings.rate * min(1 / (1 - discount), survey.decisions)
    for time in range(survey.tuning.lookahead):
        step = dynamics.step(inputs, act(inputs, 1 / 3, draw()) if time else first)
        ending = step.endings * (step.last_rewards + charge)
        returns += discounts * (ending + (1 - step.endings) * step.rewards)
        discounts *= discount * (1 - step.endings)
        inputs = step.inputs.clip(low, high)
    return Batch(
        view(starts), None, distribution.encode(first), returns, discounts, view(inputs), None
    )
