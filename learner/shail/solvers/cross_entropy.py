"""Cross-entropy search among admissible weights. It needs no gradient, but few dimensions."""

from collections.abc import Callable, Iterator

import numpy as np

from shail.solvers.admissible import Admissible
from shail_protocol.episodes import Floats

MOST_DIMENSIONS = 60
ELITE_SHARE = 0.25
MEMORY = 0.4
"""The share of the old covariance in the new one. It keeps the search from closing too soon."""
_DRAWS, _MOST_PAIRS = 256, 2000


def cross_entropy_search(
    start: Floats,
    admissible: Admissible,
    returns: Callable[[Floats], Floats],
    rng: np.random.Generator,
) -> Iterator[Floats]:
    """Yield the mean of each generation's elite. `returns` scores a stack of candidates."""
    admissible = admissible.thinned(_MOST_PAIRS, start)
    mean = start - start.mean(axis=0)
    dimensions = start.size - start.shape[1]
    population = 8 + 2 * dimensions
    covariance = np.eye(start.size) * np.vdot(mean, mean) / dimensions

    while True:
        candidates, covariance = _draw_admissible(mean, covariance, admissible, population, rng)
        values = returns(candidates)
        elite = candidates[values >= np.quantile(values, 1 - ELITE_SHARE)]
        steps = (elite - mean).reshape(len(elite), -1)
        covariance = MEMORY * covariance + (1 - MEMORY) * steps.T @ steps / len(elite)
        mean = elite.mean(axis=0)
        yield mean


def _draw_admissible(
    mean: Floats, covariance: Floats, admissible: Admissible, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Draw from a Gaussian, reshaping it towards the likelier draws until enough are admissible."""
    centre = mean.ravel()
    for _ in range(100):
        flat = rng.multivariate_normal(
            centre, covariance, _DRAWS + 4 * count, check_valid="ignore", method="eigh"
        )
        draws = flat.reshape(-1, *mean.shape)
        draws -= draws.mean(axis=1, keepdims=True)
        inside = admissible.contains(draws)
        if inside.sum() >= count:
            return draws[inside][:count], covariance
        order = np.lexsort((-admissible.pairs.log_likelihood(draws), ~inside))
        likelier = flat[order[: len(flat) // 3]]
        centre, covariance = likelier.mean(axis=0), np.cov(likelier.T)
    return np.concatenate([mean[None], draws[inside]]), covariance
