"""The default solver. `docs/method.md` describes it."""

from collections.abc import Iterator

import numpy as np

from shail.problem import Experience, Found, Problem
from shail.solvers.admissible import Admissible
from shail.solvers.contest import Contest
from shail.solvers.cross_entropy import MOST_DIMENSIONS, cross_entropy_search
from shail.solvers.natural_gradient import exploring_temperature, natural_gradient_ascent
from shail.whitening import Whitening
from shail_protocol.episodes import Floats

RIDGE = 0.3
STEPS_A_BATCH = 3000
PATIENCE = 3
MOST_ROUNDS = 25


def solve(problem: Problem) -> Iterator[Found]:
    admissible = Admissible.of(problem)
    start = admissible.project(problem.start, member=problem.fits.reference_weights)
    start = admissible.scaled_to_floor(start)
    yield Found(start)

    soft = start / exploring_temperature(problem.pairs.logits(start))
    survey = problem.experience(soft, problem.fresh_seeds(4))
    whitening = Whitening(survey.pairs.inputs, RIDGE)
    inside = admissible.whitened(whitening)
    length = survey.lengths.mean()
    contest = Contest(
        problem, start, multiple=int(np.clip(100 / problem.simulator.environment.horizon, 1, 8))
    )
    best_seen = -np.inf

    def returns(candidates: Floats) -> Floats:
        nonlocal best_seen
        found = problem.returns(whitening.restore(candidates), problem.fresh_seeds(1))
        best_seen = max(best_seen, found.max())
        return found.mean(axis=1)

    def explore(weights: Floats) -> Experience:
        nonlocal length, best_seen
        seeds = problem.fresh_seeds(int(np.clip(STEPS_A_BATCH / length, 4, 512)))
        found = problem.experience(whitening.restore(weights), seeds)
        length = found.lengths.mean()
        best_seen = max(
            best_seen,
            np.add.reduceat(found.rewards, np.cumsum(found.lengths) - found.lengths).max(),
        )
        return found._replace(pairs=whitening.pairs(found.pairs))

    for search in "cem", "npg":
        champion = whitening.weights(contest.champion)
        if search == "cem":
            if start.size - start.shape[1] > MOST_DIMENSIONS:
                continue
            proposals = cross_entropy_search(champion, inside, returns, problem.rng)
        else:
            proposals = natural_gradient_ascent(
                champion, inside, whitening.pairs(survey.pairs), explore
            )
        failures = 0
        for _, proposal in zip(range(MOST_ROUNDS), proposals):
            if contest.champion_always_reaches(best_seen):
                return
            proposal = inside.project(proposal, member=whitening.weights(contest.champion))
            won = contest.challenge(whitening.restore(inside.scaled_to_floor(proposal)))
            yield contest.found
            failures = 0 if won else failures + 1
            if failures == PATIENCE:
                break
