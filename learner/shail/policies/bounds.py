"""The bounds that a hard rule sets on a number, found by solving the rule for it."""

import ast
from collections.abc import Iterator
from copy import deepcopy
from itertools import pairwise
from typing import NamedTuple

MARGIN = 1e-9
"""Where a limit is itself forbidden, a real number stays this share of it further in."""

_OPPOSITES = {ast.Gt: ast.LtE, ast.GtE: ast.Lt, ast.Lt: ast.GtE, ast.LtE: ast.Gt}


class Bound(NamedTuple):
    """In states in which `when` is not 0, the number goes no further than `limit`."""

    part: int
    is_upper: bool
    when: ast.expr
    limit: ast.expr


class NotABound(Exception):
    """The rule may forbid numbers on both sides of an allowed one."""


class BoundFinder(NamedTuple):
    part: int
    name: str
    is_whole: bool

    def bounds(self, rule: ast.expr, when: ast.expr = ast.Constant(1)) -> Iterator[Bound]:  # noqa: B008
        match rule:
            case ast.BinOp(left, ast.BitAnd() | ast.BitOr() as op, right):
                word = ast.And() if isinstance(op, ast.BitAnd) else ast.Or()
                yield from self.bounds(ast.BoolOp(word, [left, right]), when)
            case ast.BoolOp(ast.Or(), terms):
                for term in terms:
                    yield from self.bounds(term, when)
            case ast.BoolOp(ast.And(), terms):
                term, conditions = self._split(terms)
                yield from self.bounds(term, ast.BoolOp(ast.And(), [when, *conditions]))
            case ast.UnaryOp(ast.Not(), ast.Compare() as chain):
                for link in _links(chain):
                    if type(link.ops[0]) not in _OPPOSITES:
                        raise NotABound
                    link.ops = [_OPPOSITES[type(link.ops[0])]()]
                    yield from self.bounds(link, when)
            case ast.Compare(left, [op], [right]) if type(op) in _OPPOSITES:
                side, (other,) = self._split([left, right])
                is_upper = isinstance(op, ast.Gt | ast.GtE) == (side is left)
                for bound in self._solved(side, Bound(self.part, is_upper, when, other)):
                    yield bound._replace(limit=self._allowed_limit(bound, rule))
            case ast.Compare(_, [_, _, *_]):
                yield from self.bounds(ast.BoolOp(ast.And(), list(_links(rule))), when)
            case _:
                raise NotABound

    def _solved(self, side: ast.expr, bound: Bound) -> Iterator[Bound]:
        """From a bound on an expression of the number, to bounds on the number itself."""

        def undone(inner: ast.expr, limit: ast.expr, flips: bool = False) -> Iterator[Bound]:
            turned = bound._replace(is_upper=bound.is_upper != flips, limit=limit)
            return self._solved(inner, turned)

        match side:
            case ast.Name():
                yield bound
            case ast.UnaryOp(ast.USub(), inner):
                yield from undone(inner, _formula("-x", x=bound.limit), flips=True)
            case ast.Call(ast.Name("abs"), [inner]) if bound.is_upper:
                yield from undone(inner, bound.limit)
                yield from undone(inner, _formula("-x", x=bound.limit), flips=True)
            case ast.BinOp(left, ast.Add(), right):
                inner, (term,) = self._split([left, right])
                yield from undone(inner, _formula("x - y", x=bound.limit, y=term))
            case ast.BinOp(left, ast.Sub(), right):
                inner, (term,) = self._split([left, right])
                formula = "x + y" if inner is left else "y - x"
                yield from undone(inner, _formula(formula, x=bound.limit, y=term), inner is right)
            case ast.BinOp(left, ast.Mult() | ast.Div() as op, right):
                inner, (factor,) = self._split([left, right])
                if isinstance(op, ast.Div) and inner is right:
                    raise NotABound
                formula = "x * y" if isinstance(op, ast.Div) else "x / y"
                limit = _formula(formula, x=bound.limit, y=factor)
                yield from self._scaled(inner, bound._replace(limit=limit), factor)
            case _:
                raise NotABound

    def _scaled(self, inner: ast.expr, bound: Bound, factor: ast.expr) -> Iterator[Bound]:
        """The factor's sign decides on which side the bound is."""
        for test, is_upper in ("x and y > 0", bound.is_upper), ("x and y < 0", not bound.is_upper):
            when = _formula(test, x=bound.when, y=factor)
            yield from self._solved(inner, bound._replace(is_upper=is_upper, when=when))

    def _allowed_limit(self, bound: Bound, rule: ast.expr) -> ast.expr:
        """A strict rule forbids its very limit, and any rule may do so by rounding."""
        limit, inwards = bound.limit, "-" if bound.is_upper else "+"
        if self.is_whole:
            limit = _formula("x // 1" if bound.is_upper else "-(-x // 1)", x=limit)
        step = "1" if self.is_whole else f"{MARGIN} * (1 + abs(x))"
        broken = substituted(rule, {self.name: limit})
        return _formula(f"x {inwards} {step} if broken else x", x=limit, broken=broken)

    def _split(self, terms: list[ast.expr]) -> tuple[ast.expr, list[ast.expr]]:
        """The one term that holds the number, and the others."""
        holding = [term for term in terms if self.name in names_in(term)]
        if len(holding) != 1:
            raise NotABound
        return holding[0], [term for term in terms if term is not holding[0]]


def names_in(tree: ast.expr) -> set[str]:
    """Those of values, and not of functions."""
    return {node.id for node in _values(tree)}


def substituted(tree: ast.expr, values: dict[str, ast.expr]) -> ast.expr:
    """A copy, with these expressions in place of their names."""
    tree = deepcopy(tree)
    replaced = {node: values[node.id] for node in _values(tree) if node.id in values}

    class Substitution(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return replaced.get(node, node)

    result: ast.expr = Substitution().visit(tree)
    return result


def _values(tree: ast.expr) -> list[ast.Name]:
    called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    return [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in called]


def _formula(text: str, **values: ast.expr) -> ast.expr:
    return substituted(ast.parse(text, mode="eval").body, values)


def _links(chain: ast.Compare) -> list[ast.Compare]:
    """a < b < c as a < b and b < c."""
    sides = pairwise([chain.left, *chain.comparators])
    return [ast.Compare(a, [op], [b]) for (a, b), op in zip(sides, chain.ops, strict=True)]
