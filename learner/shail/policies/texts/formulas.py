"""Conditions and hard rules, which are both Python's syntax trees, written in some language.

In a rule every value is a number, and a truth is 0 or 1. Other languages tell the two apart.
"""

import ast
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import ClassVar

from shail_protocol.environment import Feature
from shail_protocol.errors import LimitError

LONGEST = 100_000
"""In characters. A formula that repeats its operands grows quickly as they nest."""


class Language(ABC):
    words: ClassVar[Mapping[type[ast.AST], str]]
    """Comparisons and logic."""
    forms: ClassVar[Mapping[type[ast.AST] | str, str]]
    """Operators and functions other than + − ×, with {0}, {1}, … for their operands."""
    chains_comparisons: ClassVar[bool] = True

    def __init__(self, features: Sequence[Feature]) -> None:
        self._labels = {
            feature.name: {code: name for name, code in feature.codes.items()}
            for feature in features
            if any(name != str(code) for name, code in feature.codes.items())
        }

    @abstractmethod
    def variable(self, name: str) -> str: ...

    @abstractmethod
    def text(self, text: str) -> str:
        """A literal that holds any text, and ends where it should."""

    def literal(self, value: float | str) -> str:
        if isinstance(value, str):
            return self.text(value)
        return (
            str(int(value)) if value == round(value) and abs(value) < 1e15 else repr(float(value))
        )

    def categories(self, feature: Feature) -> str:
        """All of them, with commas between."""
        known = feature.categories if feature.name in self._labels else feature.codes.values()
        return ", ".join(map(self.literal, known))

    def truth(self, node: ast.expr) -> str:
        if terms := logical_terms(node):
            operator, operands = terms
            return f" {self.words[operator]} ".join(self._clause(x, operator) for x in operands)
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                return f"{self.words[ast.Not]} ({self.truth(operand)})"
            case ast.Compare(
                ast.Name(name), [ast.Eq() | ast.NotEq() as test], [ast.Constant(code)]
            ):
                if isinstance(code, int | float) and code in self._labels.get(name, {}):
                    label = self.text(self._labels[name][int(code)])
                    return f"{self.variable(name)} {self.words[type(test)]} {label}"
        if not isinstance(node, ast.Compare):
            return f"{self.number(node)} {self.words[ast.NotEq]} 0"
        sides = list(map(self.number, (node.left, *node.comparators)))
        tests = [
            (a, self.words[type(op)], b)
            for (a, b), op in zip(pairwise(sides), node.ops, strict=True)
        ]
        if self.chains_comparisons:
            return sides[0] + "".join(f" {test} {side}" for _, test, side in tests)
        return f" {self.words[ast.And]} ".join(map(" ".join, tests))

    def number(self, node: ast.expr) -> str:
        if len(written := self._number(node)) > LONGEST:
            raise LimitError("A hard rule nests too many functions to be written out. Simplify it.")
        return written

    def _number(self, node: ast.expr) -> str:
        signs = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*"}
        match node:
            case ast.Constant(int() | float() as value):
                return self.literal(value)
            case ast.Name(name) if name in self._labels:
                found = "0"
                for code, label in self._labels[name].items():
                    test = f"{self.variable(name)} {self.words[ast.Eq]} {self.text(label)}"
                    found = self.forms["where"].format(test, code, found) if code else found
                return found
            case ast.Name(name):
                return self.variable(name)
            case ast.UnaryOp(ast.UAdd() | ast.USub() as sign, operand):
                return "-" * isinstance(sign, ast.USub) + self._operand(operand)
            case ast.BinOp(left, operator, right) if not logical_terms(node):
                form = self.forms.get(type(operator)) or f"{{0}} {signs[type(operator)]} {{1}}"
                return form.format(self._operand(left), self._operand(right))
            case ast.IfExp(test, yes, no) | ast.Call(ast.Name("where"), [test, yes, no]):
                return self.forms["where"].format(self.truth(test), *map(self.number, (yes, no)))
            case ast.Call(ast.Name("clip"), [value, low, high]):
                return self.number(call("min", call("max", value, low), high))
            case ast.Call(ast.Name(function), arguments):
                return self.forms[function].format(*map(self.number, arguments))
        return self.forms["where"].format(self.truth(node), 1, 0)

    def _operand(self, node: ast.expr) -> str:
        written = self.number(node)
        return f"({written})" if isinstance(node, ast.BinOp) or written[0] == "-" else written

    def _clause(self, node: ast.expr, within: type[ast.AST]) -> str:
        terms = logical_terms(node)
        return f"({self.truth(node)})" if terms and terms[0] is not within else self.truth(node)


def call(function: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(function), list(arguments))


def logical_terms(node: ast.expr) -> tuple[type[ast.boolop], list[ast.expr]] | None:
    """Of `and` and `or`, which a rule may also spell & and |."""
    match node:
        case ast.BoolOp(operator, operands):
            return type(operator), operands
        case ast.BinOp(left, ast.BitAnd() | ast.BitOr() as operator, right):
            return ast.And if isinstance(operator, ast.BitAnd) else ast.Or, [left, right]
    return None
