"""A floor that holds the policy back: a short search with a looser one shows it.

The search runs in a model learnt from the replay, and so costs no steps. What it finds is then
played in the simulator or, with no steps to spare, judged by the model if that can be trusted.
"""

from contextlib import suppress
from dataclasses import replace
from itertools import count, islice

import numpy as np

from shail.common.formatting import counted, number, share
from shail.fitting.baseline import Candidate
from shail.fitting.whitening import Whitening
from shail.runs.diagnosis import fits
from shail.runs.diagnosis.case import Case, Finding
from shail.runs.diagnosis.limits import higher_limit
from shail.runs.diagnosis.preview import Preview
from shail.simulation.budget import BudgetSpent
from shail.solvers.default.admissible import Admissible
from shail.solvers.default.cross_entropy import cross_entropy_search
from shail.solvers.default.tuning import DEFAULT
from shail_protocol.episodes import Floats

SLACKS = 0.1, 1.0, 10.0, 100.0
SURE = 2.0
"""The standard errors that a gain must clear."""
GENERATIONS, SPREAD = 5, 1.5

_TUNING = replace(DEFAULT, population=24)
_MOST_WEIGHTS, _FEWEST_ROUNDS, _MOST_ROUNDS = 100, 3, 10


def holding_back(case: Case, trained: Candidate, least_gain: float) -> Finding | None:
    """Whether a looser floor gains at least so much, and far more than the present one allows."""
    problem, slack = case.problem, case.run.settings.slack
    slacks = [slack, *(looser for looser in SLACKS if looser > 2 * slack)]
    if len(slacks) < 2 or problem.start.size > _MOST_WEIGHTS or not Preview.suits(case):
        return None
    preview = Preview(case)
    if not (
        preview.is_trusted
        or problem.budget.left >= _FEWEST_ROUNDS * (len(slacks) + 1) * case.length
    ):
        return None
    found = _searched(slacks, case, preview, trained)
    returns = _played(case, [trained, *found])
    how = f"over {counted(len(returns), 'episode')}"
    if len(returns) < _FEWEST_ROUNDS:
        if not preview.is_trusted:
            return None
        imagined = [preview.returns(one, _MOST_ROUNDS) for one in (trained, np.stack(found))]
        returns, how = np.vstack(imagined).T, "in a learnt model"

    leads = returns[:, 1:] - returns[:, :1]
    gains, errors = leads.mean(axis=0), leads.std(axis=0, ddof=1) / np.sqrt(len(leads))
    gains[1:] *= gains[1:] > SURE * errors[1:]
    at = int(np.argmax(gains >= gains.max() - 0.1 * abs(gains.max())))
    if gains[at] <= max(least_gain, 2 * gains[0]):
        return None
    pairs = problem.baseline.examples
    before, after = (
        max(pairs.distribution.agreement(problem.baseline.outputs(one), pairs.targets).mean(), 0)
        for one in (trained, found[at])
    )
    return Finding(
        "floor",
        f"The floor holds it back: a short search with a looser one gains {number(gains[at])} in "
        f"shaping value {how}, and takes agreement with the teacher from {share(before)} to "
        f"{share(after)}.",
        "If that is worth it:",
        {"slack": slacks[at]} | higher_limit(case),
    )


def _searched(
    slacks: list[float], case: Case, preview: Preview, trained: Candidate
) -> list[Floats]:
    """What a search with the loosest slack finds, brought within each of them."""
    problem = case.problem
    pairs, reference = problem.pairs.merged(), problem.fits.reference_weights
    start = trained if isinstance(trained, np.ndarray) else reference
    whitening = Whitening(problem.basis(preview.states), ridge=0.1)
    floors = [problem.floor - (slack - slacks[0]) * pairs.total for slack in slacks]
    sets = [
        Admissible.of(pairs, floor, pairs.outputs(reference))
        .thinned(fits.MOST_PAIRS // 5, start)
        .whitened(whitening)
        for floor in floors
    ]

    firsts = count(_MOST_ROUNDS, 4)  # The first starts are kept for judging.

    def values(candidates: Floats) -> Floats:
        returns = preview.returns(whitening.restore(candidates), 4, first=next(firsts))
        return np.asarray(returns.mean(axis=1))

    member = whitening.weights(start)
    search = cross_entropy_search(sets[-1], member, SPREAD, values, _TUNING, problem.rng)
    *_, best = islice(search, GENERATIONS)
    return [whitening.restore(admissible.project(best, member)) for admissible in sets]


def _played(case: Case, candidates: list[Candidate]) -> Floats:
    """The returns of all on the same episodes, (episodes, candidates), while the budget lasts."""
    problem, rounds = case.problem, list[list[float]]()
    with suppress(BudgetSpent):
        while len(rounds) < _MOST_ROUNDS:
            problem.budget.require(
                int(max(_FEWEST_ROUNDS - len(rounds), 1) * len(candidates) * case.length)
            )
            seeds = problem.fresh_seeds(1)
            episodes = [problem.play(candidate, seeds)[0] for candidate in candidates]
            rounds.append([(episode.rewards - case.charge).sum() for episode in episodes])
    return np.array(rounds)
