"""The methods. Each takes a `Problem`, and yields its best weights so far as it finds them."""

from collections.abc import Callable, Iterator

from shail.problem import Found, Problem
from shail.solvers import paper, shail
from shail_protocol.errors import UnknownNameError

Solver = Callable[[Problem], Iterator[Found]]


def clone(problem: Problem) -> Iterator[Found]:
    """Cross-validated logistic regression on the demonstrations alone."""
    yield Found(problem.fits.cloned)


METHODS: dict[str, Solver] = {"shail": shail.solve, "il": clone, **paper.PUBLISHED}


def find_solver(method: str | Solver) -> Solver:
    if callable(method):
        return method
    if method not in METHODS:
        raise UnknownNameError.among("method", method, METHODS)
    return METHODS[method]
