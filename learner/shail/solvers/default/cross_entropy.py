"""Cross-entropy search among admissible weights. It needs no gradient, but few free weights."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from shail.solvers.default.admissible import Admissible
from shail.solvers.default.workspace import Workspace
from shail_protocol.episodes import Floats

WIDE, NARROW = 1.4, 0.3
"""How far the first candidates lie from the start, as a multiple of its own length."""
MEMORY = 0.4
"""The share of the old covariance in the new one. It keeps the search from closing too soon."""
POPULATION = 64
MOST_GENERATIONS = 4
"""The most generations between two proposals."""
_DRAWS, _MOST_PAIRS = 512, 1000


def free_weights(weights: Floats) -> int:
    """Adding the same row to every action changes nothing, so one row is not free."""
    return weights[1:].size


def search_from_simplest(space: Workspace, start: Floats) -> Iterator[Floats]:
    """Search around the smallest admissible weights.

    Cloning leans on whatever hardly varies in a few pairs. These weights do not, because their
    size is measured on the states of the survey.
    """
    simplest = space.admissible.project(np.zeros_like(start), member=start)
    if space.affords_many_contests:  # Or else it is only the first candidate.
        yield simplest
    yield from cross_entropy_search(space, simplest, WIDE)


def cross_entropy_search(
    space: Workspace, start: Floats, spread: float = NARROW
) -> Iterator[Floats]:
    """Yield the mean of the elite, every few generations."""
    admissible = space.admissible.thinned(_MOST_PAIRS, start)
    mean = start - start.mean(axis=0)
    length, elite_count = np.linalg.norm(mean) or 1.0, 3 + free_weights(start) // 3
    covariance = np.eye(start.size) * (spread * length) ** 2 / free_weights(start)
    interval = min(1 + free_weights(start) // 4, MOST_GENERATIONS)  # More weights move slower.

    for generation in count(1):
        candidates, covariance = _draw_admissible(mean, covariance, admissible, space.rng)
        if generation == 1:
            candidates[0] = mean
        if admissible.least_accuracy == 1:  # Only their directions matter.
            lengths = np.linalg.norm(candidates, axis=(1, 2), keepdims=True)
            candidates *= length / np.where(lengths > 0, lengths, length)
        values, last_call = space.returns(candidates, wave=elite_count)

        shares = _elite_shares(values, elite_count, greedy=space.problem.is_hurried)
        steps = (candidates[: len(values)] - mean).reshape(len(values), -1)
        covariance = MEMORY * covariance + (1 - MEMORY) * (steps.T * shares) @ steps
        mean = mean + (shares @ steps).reshape(mean.shape)
        if last_call or generation % interval == 0:
            yield mean


def _elite_shares(values: Floats, count: int, greedy: bool) -> Floats:
    """Shares for the best few and all that tie with them, unless that is a tie for last place.

    They are equal, or if `greedy` go by the squared lead over the worst.
    """
    leads = (values - values.min()) / np.ptp(values) if np.ptp(values) else np.ones_like(values)
    shares = np.where(leads >= np.sort(leads)[-count:][0], leads**2 if greedy else leads > 0, 0.0)
    return np.asarray(shares / shares.sum())


def _draw_admissible(
    mean: Floats, covariance: Floats, admissible: Admissible, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Draw from a Gaussian, reshaping it towards the likelier draws until enough are admissible."""
    centre = mean.ravel()
    for _ in range(50):
        flat = rng.multivariate_normal(
            centre, covariance, _DRAWS, check_valid="ignore", method="eigh"
        )
        draws = flat.reshape(-1, *mean.shape)
        draws -= draws.mean(axis=1, keepdims=True)
        inside = admissible.contains(draws)
        if inside.sum() >= POPULATION:
            return draws[inside][:POPULATION], covariance
        order = np.lexsort((-admissible.pairs.log_likelihood(draws), ~inside))
        likelier = flat[order[: _DRAWS // 3]]
        centre, covariance = likelier.mean(axis=0), np.cov(likelier.T)
    return np.concatenate([mean[None], draws[inside]]), covariance
