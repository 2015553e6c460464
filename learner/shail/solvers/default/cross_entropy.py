"""Cross-entropy search among admissible weights. It needs no gradient, but few free weights."""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from shail.solvers.default.admissible import Admissible
from shail.solvers.default.contest import Contest
from shail.solvers.default.linear import WhitenedSpace
from shail.solvers.default.tuning import Tuning
from shail_protocol.episodes import Floats

type Judge = Callable[[Floats], Floats]
"""Gives the returns of a stack of weights, or of the first few of them."""

MEMORY = 0.4
"""The share of the old covariance in the new one. It keeps the search from closing too soon."""

MOST_GENERATIONS = 2
"""Between two proposals."""

_DRAWS, _MOST_PAIRS, _MOST_ROWS = 512, 1000, 20_000


class CrossEntropy:
    """The search in the simulator itself. It alone needs no hint of where a reward lies."""

    def __init__(self, contest: Contest) -> None:
        self._contest, self._survey = contest, contest.survey
        self._generations: Iterator[Floats] | None = None
        free = self._survey.problem.distribution.free_weights(self._survey.problem.start)
        self._elite = elite_count(free)
        self._interval = min(1 + free // 4, MOST_GENERATIONS)  # More weights move slower.

    @property
    def cost(self) -> float:
        return min(self._survey.tuning.generation_steps, self._survey.turn_steps)

    def propose(self) -> Floats | None:
        survey = self._survey
        if self._generations is None:
            self._space = WhitenedSpace(survey)
            self._generations = search(self._space, self._contest, self._returns)
        was_flat = survey.is_flat
        for generation, mean in enumerate(self._generations, 1):
            if was_flat:  # Once it has found a reward, a more frugal search may take over.
                return None
            if (
                generation == self._interval
                or survey.problem.budget.left < survey.tuning.generation_steps
            ):
                return self._space.proposal(mean)
        return None

    def _returns(self, candidates: Floats) -> Floats:
        """On the same fresh episodes, in waves, until a generation's steps are spent.

        Poor candidates often end early, and so leave room for more.
        """
        survey, budget = self._survey, self._survey.problem.budget
        steps = min(survey.tuning.generation_steps, budget.left / 3)
        episodes = steps / survey.episode_length
        seeds = survey.problem.fresh_seeds(int(episodes / len(candidates)) or 1)
        last_step, returns = budget.steps + steps, np.zeros(0)
        while len(returns) < (len(candidates) if budget.steps < last_step else 1):
            wave = candidates[len(returns) :][: int(np.clip(episodes / 2, 1, self._elite))]
            returns = np.append(returns, survey.returns(self._space.restore(wave), seeds))
        return returns


def elite_count(free: int) -> int:
    return 3 + free // 3


def search(
    space: WhitenedSpace, contest: Contest, judge: Judge, trusts_start: bool = False
) -> Iterator[Floats]:
    """Close around a champion that has earned its place, or else wide around the simplest weights.

    Cloning leans on whatever hardly varies in a few pairs. The smallest admissible weights do not,
    because their size is measured on the states of play.
    """
    tuning, rng = contest.survey.tuning, contest.survey.problem.rng
    start, spread = space.member(contest.champion.weights), tuning.narrow
    has_earned = trusts_start or contest.has_closed(0.5)
    if not (has_earned and isinstance(contest.champion.weights, np.ndarray)):
        start, spread = space.admissible.project(0 * start, member=start), tuning.wide
    pairs = space.admissible.pairs
    most = min(_MOST_PAIRS, _MOST_ROWS * len(pairs) // len(pairs.inputs))
    admissible = space.admissible.thinned(most, start)
    return cross_entropy_search(admissible, start, spread, judge, tuning, rng)


def cross_entropy_search(
    admissible: Admissible,
    start: Floats,
    spread: float,
    judge: Judge,
    tuning: Tuning,
    rng: np.random.Generator,
) -> Iterator[Floats]:
    """Yield the mean of the elite, after each generation."""
    distribution = admissible.pairs.distribution
    mean, free = distribution.centred(start), distribution.free_weights(start)
    length, logits = np.linalg.norm(mean) or 1.0, slice(distribution.space.logits)
    covariance = np.eye(start.size) * (spread * length) ** 2 / free
    for generation in count():
        candidates, covariance = _draw_admissible(mean, covariance, admissible, tuning, rng)
        if generation == 0:
            candidates[0] = mean
        if admissible.least_accuracy == 1:  # Only the directions of the logits matter.
            lengths = np.linalg.norm(candidates[:, logits], axis=(1, 2), keepdims=True)
            candidates[:, logits] *= length / np.where(lengths > 0, lengths, length)
        values = judge(candidates)
        shares = _elite_shares(values, elite_count(free))
        steps = (candidates[: len(values)] - mean).reshape(len(values), -1)
        covariance = MEMORY * covariance + (1 - MEMORY) * (steps.T * shares) @ steps
        mean = mean + (shares @ steps).reshape(mean.shape)
        yield mean


def _elite_shares(values: Floats, count: int) -> Floats:
    """Equal for the best few and all that tie with them, unless that is a tie for last place."""
    leads = (values - values.min()) / np.ptp(values) if np.ptp(values) else np.ones_like(values)
    elite = (leads >= np.sort(leads)[-count:][0] - 1e-3) & (leads > 0)
    return np.asarray(elite / elite.sum())


def _draw_admissible(
    mean: Floats,
    covariance: Floats,
    admissible: Admissible,
    tuning: Tuning,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Draw from a Gaussian, reshaping it towards the likelier draws until enough are admissible."""
    centre = mean.ravel()
    for _ in range(50):
        flat = rng.multivariate_normal(
            centre, covariance, _DRAWS, check_valid="ignore", method="eigh"
        )
        draws = admissible.pairs.distribution.centred(flat.reshape(-1, *mean.shape))
        inside = admissible.contains(draws)
        if inside.sum() >= tuning.population:
            return draws[inside][: tuning.population], covariance
        order = np.lexsort((-admissible.pairs.log_likelihood(draws), ~inside))
        likelier = flat[order[: _DRAWS // 3]]
        centre, covariance = likelier.mean(axis=0), np.atleast_2d(np.cov(likelier.T))
    return np.concatenate([mean[None], draws[inside]]), covariance
