"""Turn demonstrations and a shaping reward into the problem that a solver is given."""

import numpy as np
from scipy.sparse.linalg import spsolve

from shail.common.seeds import generator
from shail.data.demonstrations import Demonstrations
from shail.fitting import cloning
from shail.fitting.basis import Basis, fit_basis
from shail.fitting.likelihood import Pairs
from shail.policies.feature_maps import Linear
from shail.problem import Problem
from shail.rewards.reward import Reward
from shail.runs.run import Run
from shail.settings import Settings
from shail.simulation.simulator import Simulator
from shail.solvers.paper import PUBLISHED
from shail_protocol.episodes import Floats


def build_problem(
    sim: Simulator,
    demos: Demonstrations,
    shaping: Reward,
    settings: Settings,
    earlier: Run | None = None,
) -> Problem:
    """Fit the demonstrations, and so set the floor. `earlier` is a run to start from."""
    environment = sim.environment
    rng = generator(settings.seed, "basis")
    basis = fit_basis(settings.features, environment, demos.features, rng)
    pairs = Pairs(basis(demos.features), demos.actions - environment.first_action, demos.legal)
    as_published = settings.reference == "auto" and settings.method in PUBLISHED
    reference = "max-likelihood" if as_published else settings.reference
    fits = cloning.fit(pairs, len(environment.actions), reference, settings.slack)
    start = _carried_over(earlier, basis, demos) if earlier else fits.cloned
    sample = settings.act == "sample" or (settings.act == "auto" and _idles(pairs, fits.cloned))
    return Problem(
        pairs, fits, start, sim, basis, shaping, settings.seed, sample, settings.action_repeat
    )


def _idles(pairs: Pairs, weights: Floats) -> bool:
    """Whether acting greedily would lose most of what the teacher does besides its usual action.

    That happens where those actions are rare and their timing is noisy: none is ever the likeliest.
    """
    usual = np.bincount(pairs.actions).argmax()
    shown = np.count_nonzero(pairs.actions != usual)
    return bool(shown >= 10 and 2 * (pairs.logits(weights).argmax(axis=0) != usual).sum() < shown)


def _carried_over(earlier: Run, basis: Basis, demos: Demonstrations) -> Floats:
    """Weights in the new basis that act as the earlier policy does."""
    policy = earlier.policy
    if isinstance(policy.feature_map, Linear) and isinstance(basis.encoding.feature_map, Linear):
        return np.asarray(spsolve(basis.mixing, policy.weights.T).T)
    visited = [replay.rollouts.columns["features"] for replay in earlier.replays.values()]
    states = np.concatenate([demos.features[:10_000], *visited])
    return np.asarray(np.linalg.lstsq(basis(states), policy.logits(states), rcond=1e-10)[0].T)
