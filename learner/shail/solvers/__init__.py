"""The methods. Each takes a `Problem`, and yields its best weights so far as it finds them."""

from collections.abc import Callable, Generator, Iterator
from functools import partial

import numpy as np

from shail.problem import Found, Problem
from shail.solvers import paper
from shail.solvers.default.solver import solve
from shail_protocol.episodes import Floats
from shail_protocol.errors import ShailError, UnknownNameError
from shail_protocol.plugins import blamed_on

type Solver = Callable[[Problem], Iterator[Found]]
type UserSolver = Callable[[Problem], Iterator[Found | Floats] | Floats]
"""A user's solver may yield bare weights, or return them once."""


def clone(problem: Problem) -> Iterator[Found]:
    """The fit to the demonstrations alone."""
    yield Found(problem.baseline.cloned)


METHODS: dict[str, Solver] = {"shail": solve, "il": clone, **paper.PUBLISHED}


def find_solver(method: str | UserSolver) -> Solver:
    if callable(method):
        return partial(_checked, method)
    if method not in METHODS:
        raise UnknownNameError.among("method", method, METHODS)
    return METHODS[method]


def _checked(solver: UserSolver, problem: Problem) -> Generator[Found, None, str]:
    with blamed_on("The solver"):
        results = solver(problem)
        for result in results if isinstance(results, Iterator) else [results]:
            weights, value = result if isinstance(result, Found) else Found(result)
            weights = np.array(weights, np.float64)  # A copy, since it may go on changing its own.
            if weights.shape != problem.start.shape or not np.isfinite(weights).all():
                raise ShailError(
                    f"The solver gave weights of shape {weights.shape}. "
                    f"Give finite numbers of shape {problem.start.shape}."
                )
            yield Found(weights, value)
    return "finished"
