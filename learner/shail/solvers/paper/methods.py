"""SHAIL as Judah et al. (2014) published it, and their two baselines. See `docs/paper.md`.

Algorithm 1 is here, and Algorithm 2 starts in `optimizer.py`. A number in a comment is a
line of the paper's pseudocode. Each method takes a list of problems and steps them together, so
that they share round trips.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from shail.problem import Found, Problem
from shail.solvers.paper.optimizer import Optimum, Tuning, optimize

type Findings = Iterator[list[Found | None]]
"""The best so far for each problem, or None where there is nothing yet."""


class LineSearch:
    """Algorithm 1, for one problem. `best` is θ*: the feasible result with the highest V so far."""

    def __init__(self, floor: float, tuning: Tuning) -> None:
        self.floor, self.tuning = floor, tuning
        self.best: Optimum | None = None

    def multipliers(self) -> Generator[float, Optimum]:
        """`yield multiplier` stands for the call optimize(D, R, λ), which `shaped` makes."""
        multiplier = 1.0  # 1
        while True:  # 2
            optimum = yield multiplier  # 3
            if optimum.log_likelihood >= self.floor:  # 4
                lower, upper = multiplier / 2, multiplier  # 5
                break  # 6
            if multiplier >= self.tuning.most_multiplier:
                return
            multiplier *= self.tuning.growth  # 7
        self.best = optimum  # 8, but with its V kept, which the paper sets to −∞.

        for _ in range(self.tuning.bisections):  # 9, 18
            multiplier = (lower + upper) / 2  # 10
            optimum = yield multiplier  # 11
            if optimum.log_likelihood >= self.floor:  # 12
                upper = multiplier  # 13
                if optimum.value > self.best.value:  # 14
                    self.best = optimum  # 15
            else:
                lower = multiplier  # 17


def shaped(problems: Sequence[Problem], tuning: Tuning) -> Findings:
    """Algorithm 1 for each problem, with their calls of Algorithm 2 made together."""
    searches = [LineSearch(problem.floor, tuning) for problem in problems]
    loops = [search.multipliers() for search in searches]
    wanted = {k: next(loop) for k, loop in enumerate(loops)}  # The next λ of each open search.
    while wanted:
        *_, optima = optimize([problems[k] for k in wanted], list(wanted.values()), tuning)
        for k, optimum in zip(list(wanted), optima, strict=True):
            try:
                wanted[k] = loops[k].send(optimum)
            except StopIteration:
                del wanted[k]
        yield [Found(s.best.weights, s.best.value) if s.best else None for s in searches]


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
class PublishedMethod:
    """One of the methods above, as a solver of a single problem."""

    together: Callable[[Sequence[Problem], Tuning], Findings]

    def __call__(
        self, problem: Problem, tuning: Tuning | None = None
    ) -> Generator[Found, None, str]:
        for (found,) in self.together([problem], tuning or Tuning()):
            if found:
                yield found
        return "finished"


PUBLISHED = {
    "shail-paper": PublishedMethod(shaped),
    "il-paper": PublishedMethod(imitation),
    "rl": PublishedMethod(reinforcement),
}
