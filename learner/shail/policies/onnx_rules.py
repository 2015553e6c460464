"""`Rules` as part of an ONNX graph. Every value broadcasts to (states, values of the part)."""

import ast
from functools import partial, reduce
from itertools import pairwise

import numpy as np

from shail.policies.bounds import Bound
from shail.policies.onnx_graph import Graph
from shail.policies.policy import Policy

_OPERATORS: dict[type[ast.AST] | str, str] = {
    **{ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Div: "Div", ast.Pow: "Pow"},
    **{ast.USub: "Neg", ast.UAdd: "Identity"},
    **{ast.And: "And", ast.BitAnd: "And", ast.Or: "Or", ast.BitOr: "Or"},
    **{ast.Eq: "Equal", ast.Lt: "Less", ast.Gt: "Greater"},
    **{ast.LtE: "LessOrEqual", ast.GtE: "GreaterOrEqual"},
}
"""A function's operator is its name with a capital."""


class GraphRules:
    def __init__(self, graph: Graph, policy: Policy, features: str, candidates: str = "") -> None:
        self._graph, self._rules, self._space = graph, policy.rules, policy.action_space
        self._columns = {
            **{
                f.name: partial(graph.columns, features, [at])
                for at, f in enumerate(policy.features)
            },
            **{
                attribute.name: partial(graph.columns, candidates, at, axis=2)
                for at, attribute in enumerate(policy.candidates)
            },
        }

    def names(self, part: int) -> bool:
        return any(rule.part == part for rule in self._rules.all)

    def forbids(self, part: int, values: str = "") -> str:
        """For these values of the part, or else for each candidate."""
        trees = (rule.tree for rule in self._rules.all if rule.part == part)
        return reduce(partial(self._graph, "Or"), (self._truth(tree, values) for tree in trees))

    def nearest(self, part: int, numbers: str) -> str:
        """`Rules.nearest`, for a column. What is still forbidden after it has no remedy."""
        graph, (low, high) = self._graph, self._space.limits[:, part]
        if any(rule.part == part for rule in self._rules.masks):
            values = graph.constant(np.arange(low, high + 1))
            nearness = graph("Neg", graph("Abs", graph("Sub", values, numbers)))
            nearness = graph("Where", self.forbids(part, values), graph.constant(-np.inf), nearness)
            return graph("Gather", values, graph("ArgMax", nearness, axis=1))
        numbers = self._rounded(part, numbers)
        for bound in (bound for bound in self._rules.bounds if bound.part == part):
            limit = self._limit(bound)
            is_beyond = graph("Greater" if bound.is_upper else "Less", numbers, limit)
            applies = graph("And", self._truth(bound.when, ""), is_beyond)
            numbers = graph("Where", applies, limit, numbers)
        return numbers

    def _limit(self, bound: Bound) -> str:
        """Rounded inwards, to a number that no cast on the way to the simulator changes."""
        graph, dtype = self._graph, self._narrowest(bound.part)
        low, high = map(graph.constant, self._space.limits[:, bound.part])
        exact = self._number(bound.limit, "")
        if _is_approximate(bound.limit) and not self._space.is_whole[bound.part]:
            margin = graph(
                "Mul", graph("Add", graph("Abs", exact), graph.constant(1)), graph.constant(1e-12)
            )
            exact = graph("Sub" if bound.is_upper else "Add", exact, margin)
        exact = graph("Where", graph("Less", exact, low), low, exact)
        exact = graph("Where", graph("Greater", exact, high), high, exact)
        if dtype == graph.inner:
            return exact
        limit, kind = self._rounded(bound.part, exact), np.finfo(dtype)
        # This step is between a half and one and a half gaps, so it rounds to the next number.
        step = graph("Mul", graph("Abs", limit), graph.constant(0.6 * float(kind.eps)))
        step = graph("Max", step, graph.constant(kind.smallest_subnormal))
        inner = self._rounded(bound.part, graph("Sub" if bound.is_upper else "Add", limit, step))
        is_beyond = graph("Greater" if bound.is_upper else "Less", limit, exact)
        return graph("Where", is_beyond, inner, limit)

    def _narrowest(self, part: int) -> str:
        if self._space.is_whole[part]:
            return self._graph.inner
        dtypes = self._space.native_layout.dtypes[part], self._graph.outer
        return min(dtypes, key=lambda dtype: np.dtype(dtype).itemsize)

    def _rounded(self, part: int, numbers: str) -> str:
        return self._graph.cast(self._graph.cast(numbers, self._narrowest(part)))

    def _truth(self, node: ast.expr, action: str) -> str:
        graph = self._graph
        match node:
            case ast.BoolOp(operator, terms):
                pass
            case ast.BinOp(left, ast.BitAnd() | ast.BitOr() as operator, right):
                terms = [left, right]
            case ast.UnaryOp(ast.Not(), operand):
                return graph("Not", self._truth(operand, action))
            case ast.Compare(left, tests, others):
                sides = pairwise([self._number(side, action) for side in (left, *others)])
                links = (self._test(test, *pair) for test, pair in zip(tests, sides, strict=True))
                return reduce(partial(graph, "And"), links)
            case _:
                return self._test(ast.NotEq(), self._number(node, action), graph.constant(0))
        truths = (self._truth(term, action) for term in terms)
        return reduce(partial(graph, _OPERATORS[type(operator)]), truths)

    def _test(self, test: ast.cmpop, left: str, right: str) -> str:
        if isinstance(test, ast.NotEq):
            return self._graph("Not", self._graph("Equal", left, right))
        return self._graph(_OPERATORS[type(test)], left, right)

    def _number(self, node: ast.expr, action: str) -> str:
        graph, number = self._graph, partial(self._number, action=action)
        match node:
            case ast.Constant(int() | float() as value):
                return graph.constant([value])
            case ast.Name(name):
                return self._columns[name]() if name in self._columns else action
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                return graph(_OPERATORS[type(sign)], number(operand))
            case ast.BinOp(left, ast.Mod(), right):
                return self._remainder(number(left), number(right))
            case ast.BinOp(left, ast.FloorDiv(), right):
                return self._quotient(number(left), number(right))
            case ast.BinOp(left, operator, right) if not isinstance(
                operator, ast.BitAnd | ast.BitOr
            ):
                return graph(_OPERATORS[type(operator)], number(left), number(right))
            case ast.IfExp(test, yes, no) | ast.Call(ast.Name("where"), [test, yes, no]):
                return graph("Where", self._truth(test, action), number(yes), number(no))
            case ast.Call(ast.Name("clip"), [inner, low, high]):
                return graph("Min", graph("Max", number(inner), number(low)), number(high))
            case ast.Call(ast.Name(function), arguments):
                return graph(function.capitalize(), *map(number, arguments))
        return graph.cast(self._truth(node, action))

    def _remainder(self, left: str, right: str) -> str:
        """With the divisor's sign, as in Python."""
        graph = self._graph
        remainder = graph("Mod", left, right, fmod=1)
        is_opposite = graph("Less", graph("Mul", remainder, right), graph.constant(0))
        return graph("Where", is_opposite, graph("Add", remainder, right), remainder)

    def _quotient(self, left: str, right: str) -> str:
        graph = self._graph
        whole = graph(
            "Round", graph("Div", graph("Sub", left, self._remainder(left, right)), right)
        )
        by_zero = graph("Equal", right, graph.constant(0))
        return graph("Where", by_zero, graph("Div", left, right), whole)


def _is_approximate(formula: ast.expr) -> bool:
    """Whether runtimes may differ in its last digits."""
    functions = {node.id for node in ast.walk(formula) if isinstance(node, ast.Name)}
    has_power = any(isinstance(node, ast.Pow) for node in ast.walk(formula))
    return has_power or not functions.isdisjoint(("exp", "log", "sin", "cos", "tanh"))
