"""SHAIL as Judah et al. (2014) published it, and their two baselines. See `docs/paper.md`.

Each method takes a list of problems and steps them together, so that they share round trips.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from math import inf

from msgspec.structs import replace

from shail.problem import Found, Problem
from shail.solvers.paper_optimizer import Optimum, Tuning, optimize

Findings = Iterator[list[Found | None]]
"""The best so far for each problem, or None where there is nothing yet."""


class LineSearch:
    """Algorithm 1. Comments give the paper's lines."""

    def __init__(self, floor: float, tuning: Tuning) -> None:
        self.floor, self.tuning = floor, tuning
        self.best: Found | None = None
        self._best_value = -inf

    def multipliers(self) -> Generator[float, Optimum, None]:
        """`yield multiplier` stands for the call optimize(D, R, λ), which the caller makes."""
        multiplier = 1.0  # 1
        while not self._feasible((yield multiplier)):  # 2-4
            if multiplier >= self.tuning.most_multiplier:
                return
            multiplier *= self.tuning.growth  # 7
        lower, upper = multiplier / 2, multiplier  # 5
        for _ in range(self.tuning.bisections):  # 9, 18
            multiplier = (lower + upper) / 2  # 10
            if self._feasible((yield multiplier)):  # 11-12
                upper = multiplier  # 13
            else:
                lower = multiplier  # 17

    def _feasible(self, optimum: Optimum) -> bool:
        """Also keeps the feasible θ with the highest V (lines 14-15), the first one included."""
        feasible = optimum.log_likelihood >= self.floor
        if feasible and optimum.value > self._best_value:
            self.best, self._best_value = Found(optimum.weights, optimum.value), optimum.value
        return feasible


def shaped(problems: Sequence[Problem], tuning: Tuning) -> Findings:
    """Algorithm 1 for each problem, with their calls of Algorithm 2 made together."""
    searches = [LineSearch(problem.floor, tuning) for problem in problems]
    calls = [search.multipliers() for search in searches]
    asked = {k: next(call) for k, call in enumerate(calls)}
    while asked:
        *_, optima = optimize([problems[k] for k in asked], list(asked.values()), tuning)
        for k, optimum in zip(list(asked), optima, strict=True):
            try:
                asked[k] = calls[k].send(optimum)
            except StopIteration:
                del asked[k]
        yield [search.best for search in searches]


def imitation(problems: Sequence[Problem], tuning: Tuning) -> Findings:
    """Algorithm 2 with the likelihood term alone."""
    tuning = replace(tuning, learning_rate=tuning.il_learning_rate)
    for optima in optimize(problems, [1.0] * len(problems), tuning, simulate=False):
        yield [Found(optimum.weights) for optimum in optima]


def reinforcement(problems: Sequence[Problem], tuning: Tuning) -> Findings:
    """Algorithm 2 with λ = 0, which is OLPOMDP."""
    tuning = replace(tuning, iterations=tuning.rl_iterations)
    for optima in optimize(problems, [0.0] * len(problems), tuning):
        yield [Found(optimum.weights, optimum.value) for optimum in optima]


@dataclass(frozen=True)
class Published:
    """One of the methods above, as a solver of a single problem."""

    together: Callable[[Sequence[Problem], Tuning], Findings]

    def __call__(self, problem: Problem, tuning: Tuning | None = None) -> Iterator[Found]:
        for (found,) in self.together([problem], tuning or Tuning()):
            if found:
                yield found


PUBLISHED = {
    "shail-paper": Published(shaped),
    "il-paper": Published(imitation),
    "rl": Published(reinforcement),
}
