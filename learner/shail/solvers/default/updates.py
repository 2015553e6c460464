"""The actor-critic's gradient steps: an immutable state, a function for each loss, and `update`.

Actions are encoded, and Q is linear in their choices. So Q of a policy's mean action is its
expected Q, and one gradient through that mean improves choices and numbers alike.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from shail.fitting.compiling import blend, compiled, single
from shail.fitting.networks import (
    HIDDEN,
    Network,
    PairBatch,
    adamw_step,
    cloning_loss,
    new_layers,
    optimiser_state,
)
from shail.policies.distributions import Distribution
from shail.solvers.default.familiarity import Familiarity

TARGET_RATE, DUAL_RATE = 0.04, 0.04
SMOOTHING = 0.15
"""The noise on numbers that keeps the actor off narrow peaks of Q, in standard units."""

NEARNESS = 0.2
"""How far a demonstrated state speaks for others: a root mean square, in standard units."""


class Batch(NamedTuple):
    """Q(inputs, actions) should be returns + discounts · V(reached)."""

    inputs: Any
    legal: Any
    actions: Any
    returns: Any
    discounts: Any
    reached: Any
    reached_legal: Any


class Aims(NamedTuple):
    distribution: Distribution
    familiar: Familiarity
    """Elsewhere the pull is at its least."""
    usual_action: Any
    """The teacher's mean action, encoded."""
    most_loss: Any
    """−L for each pair, at the floor."""
    used: Any
    """How far from its mean the teacher took each number."""
    most_beyond: Any
    """The share of the actor's numbers that may lie outside that."""
    pull: Any
    """Its least and its most."""
    learning_rate: Any
    averaging: Any
    cloned: Network | None = None
    """Among candidates there is no usual action, and the pull is half towards this scorer."""


class Learner(NamedTuple):
    actor: Network
    average: Network
    """Of the recent actors. It is much steadier, and is what gets proposed."""
    critics: Any
    targets: Any
    actor_optimiser: Any
    critic_optimiser: Any
    log_multipliers: Any
    """Of the floor, and of the pull."""
    slope: Any
    """The running size of Q's slope in the action. The other terms are weighed against it."""


def new_learner(actor: Network, distribution: Distribution, rng: np.random.Generator) -> Learner:
    space = distribution.space
    sizes = [actor.weights.shape[1] - 1 + len(space.numbers), *HIDDEN, space.logits + 1]
    critics = [new_layers(sizes, rng) for _ in range(2)]
    optimisers = optimiser_state(actor), optimiser_state(critics)
    return Learner(actor, actor, critics, critics, *optimisers, *single((np.zeros(2), 0.01)))


def q_values(critics: Any, inputs: Any, actions: Any, logits: int) -> Any:
    """(critics, n). Normalising each layer keeps them tame on actions that were never tried."""
    if inputs.ndim == 3:  # Each candidate of a shortlist is valued as a state with one action.
        rows = inputs.reshape(-1, inputs.shape[-1])
        each = q_values(critics, rows, jnp.ones((len(rows), 1)), 1)
        return (each.reshape(-1, *actions.shape) * actions).sum(axis=-1)
    choices = jnp.concat([actions[:, :logits], jnp.ones((len(actions), 1))], axis=-1)
    values = []
    for *hidden, (last, last_biases) in critics:
        units = jnp.concat([inputs.clip(-10, 10), actions[:, logits:]], axis=-1)
        for weights, biases in hidden:
            units = units @ weights + biases
            units = jax.nn.relu(units) * jax.lax.rsqrt((units**2).mean(-1, keepdims=True) + 1e-5)
        values.append(((units @ last + last_biases) * choices).sum(axis=-1))
    return jnp.stack(values)


def critic_targets(learner: Learner, batch: Batch, noise: Any, distribution: Distribution) -> Any:
    outputs = learner.actor(batch.reached).reshape(noise.shape)
    actions = distribution.mean(distribution.restricted(outputs, batch.reached_legal) + noise)
    later = q_values(learner.targets, batch.reached, actions, distribution.space.logits)
    return batch.returns + batch.discounts * (later.min(axis=0) + later.mean(axis=0)) / 2


def critic_loss(critics: Any, inputs: Any, actions: Any, targets: Any, logits: int) -> Any:
    return ((q_values(critics, inputs, actions, logits) - targets) ** 2).mean()


def prior(inputs: Any, pairs: PairBatch, aims: Aims) -> Any:
    """Outputs that follow nearby demonstrations, and the teacher's usual action elsewhere."""
    if aims.cloned is not None:
        chances = aims.distribution.mean(aims.cloned(inputs)[..., 0])
        return aims.distribution.outputs_for(chances + 1 / inputs.shape[1])
    squares = (inputs**2).mean(axis=1)[:, None] + (pairs.inputs**2).mean(axis=1)
    distances = squares - 2 * inputs @ pairs.inputs.T / inputs.shape[1]
    nearness = jnp.exp(-distances / (2 * NEARNESS**2))
    action = (nearness @ pairs.targets + aims.usual_action) / (nearness.sum(1, keepdims=True) + 1)
    return aims.distribution.outputs_for(action)


def actor_loss(
    actor: Network, learner: Learner, batch: Batch, pairs: PairBatch, noise: Any, aims: Aims
) -> tuple[Any, Any]:
    """Also gives the two constrained quantities, and the size of Q's slope."""
    distribution, logits = aims.distribution, aims.distribution.space.logits
    outputs = distribution.restricted(actor(batch.inputs).reshape(noise.shape), batch.legal)
    fixed = jax.lax.stop_gradient(outputs)
    slopes = jax.grad(lambda a: q_values(learner.critics, batch.inputs, a, logits).mean(0).sum())(
        distribution.mean(fixed + noise)
    )
    slopes = distribution.centred(slopes[..., None])[..., 0]
    gain = (slopes * distribution.mean(outputs)).sum(axis=-1).mean() / (learner.slope + 1e-9)

    habits = distribution.restricted(prior(batch.inputs, pairs, aims), batch.legal)
    # Its divergence from itself is how far its numbers lie beyond their bounds.
    overshoot = distribution.kl(outputs, fixed).mean()
    misfit = cloning_loss(actor, pairs, distribution)
    floor, pull = jnp.exp(learner.log_multipliers)
    is_familiar = aims.familiar(batch.inputs)
    straying = jnp.where(is_familiar, pull, aims.pull[0]) * distribution.kl(outputs, habits)
    loss = floor * misfit + straying.mean() + overshoot - gain

    taken = distribution.mean(fixed)
    beyond = (is_familiar & (jnp.abs(taken) > aims.used).any(axis=-1)).mean()
    return loss, (misfit, beyond, jnp.abs(slopes).mean())


@compiled
def update(learner: Learner, batches: Batch, pairs: PairBatch, noises: Any, aims: Aims) -> Learner:
    """For each batch, the critics take a step on each of its halves, and the actor one on it all.

    `noises` is standard normal on the numbers, and 0 on the logits.
    """

    def step(learner: Learner, drawn: tuple[Batch, PairBatch, Any]) -> tuple[Learner, None]:
        batch, pairs, noise = drawn[0], drawn[1], SMOOTHING * drawn[2]
        critics, critic_optimiser = learner.critics, learner.critic_optimiser
        targets = critic_targets(learner, batch, noise, aims.distribution)
        for half in np.s_[::2], np.s_[1::2]:
            lesson = batch.inputs[half], batch.actions[half], targets[half]
            gradient = jax.grad(critic_loss)(critics, *lesson, aims.distribution.space.logits)
            critics, critic_optimiser = adamw_step(
                critics, gradient, critic_optimiser, aims.learning_rate
            )
        gradient, (misfit, beyond, slope) = jax.grad(actor_loss, has_aux=True)(
            learner.actor, learner, batch, pairs, noise[::-1], aims
        )
        actor, actor_optimiser = adamw_step(
            learner.actor, gradient, learner.actor_optimiser, aims.learning_rate
        )
        excess = jnp.stack([misfit / aims.most_loss, beyond / aims.most_beyond]) - 1
        least, most = jnp.stack([jnp.array([-5.0, 5.0]), jnp.log(jnp.stack(aims.pull))]).T
        return Learner(
            actor,
            blend(learner.average, actor, aims.averaging),
            critics,
            blend(learner.targets, critics, TARGET_RATE),
            actor_optimiser,
            critic_optimiser,
            (learner.log_multipliers + DUAL_RATE * excess.clip(-1, 3)).clip(least, most),
            blend(learner.slope, slope, 0.01),
        ), None

    learnt: Learner = jax.lax.scan(step, learner, (batches, pairs, noises))[0]
    return learnt
