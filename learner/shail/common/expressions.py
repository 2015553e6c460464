"""Arithmetic on whole arrays, from text that may be a stranger's. Nothing reaches `eval`."""

import ast
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from simpleeval import SimpleEval

from shail_protocol.errors import ShailError, UnknownNameError, listing

type ValueOf = Callable[[str, bool], Any]
"""Gives the value of a name: before the step if the flag is set, and else after it."""

STEP_NAMES = ("action", "step", "terminated")
"""These tell of a step itself, so they have no value before it."""

LONGEST, DEEPEST = 5000, 150
"""Limits on an expression: characters, and operations inside one another."""


def _as_number(test: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: test(*values).astype(np.float64)


_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Not: _as_number(np.logical_not),
    ast.And: _as_number(np.logical_and),
    ast.Or: _as_number(np.logical_or),
    ast.BitAnd: _as_number(np.logical_and),
    ast.BitOr: _as_number(np.logical_or),
    ast.Eq: _as_number(np.equal),
    ast.NotEq: _as_number(np.not_equal),
    ast.Lt: _as_number(np.less),
    ast.LtE: _as_number(np.less_equal),
    ast.Gt: _as_number(np.greater),
    ast.GtE: _as_number(np.greater_equal),
}
_FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **{name: (getattr(np, name), 1) for name in ("abs", "sign", "sqrt", "exp", "log")},
    **{name: (getattr(np, name), 1) for name in ("sin", "cos", "tanh")},
    "min": (np.minimum, 2),
    "max": (np.maximum, 2),
    "clip": (np.clip, 3),
    "where": (np.where, 3),
}
_STRUCTURE = ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Load, *_OPERATORS


class Expression:
    """An expression, checked on construction. `names` holds the names that it uses.

    Each valid name comes with the labels that it may be compared to, as in `zone == "north"`.
    """

    def __init__(
        self,
        text: str,
        valid_names: Mapping[str, Mapping[str, float]],
        step_names: Collection[str] = STEP_NAMES,
        *,
        has_past: bool = True,
        noun: str = "signal or feature",
    ) -> None:
        self._step_names, self._has_past, self._noun = step_names, has_past, noun
        self.text, self._valid = " ".join(text.replace("−", "-").split()), valid_names
        self.names: set[str] = set()
        if len(self.text) > LONGEST:
            raise ShailError(f"The expression has {len(text)} characters. The limit is {LONGEST}.")
        try:
            with warnings.catch_warnings(action="error"):
                self.tree = ast.parse(self.text, mode="eval").body
        except SyntaxError as error:
            column = (error.offset or len(self.text) + 1) - 1
            raise self._fault(column, f"{error.msg}. Write arithmetic, like 2*a - b") from None
        except RecursionError, MemoryError, ValueError:
            raise self._fault(0, "it cannot be parsed. Simplify it") from None
        self._check(self.tree, depth=0)

    def __call__(self, value_of: ValueOf) -> Any:
        return evaluate(self.tree, value_of)

    def is_affine(self, variables: Collection[str]) -> bool:
        """Whether this is a constant plus a weighted sum of the variables."""
        return self.names <= set(variables) and _degree(self.tree) <= 1

    def culprit(self, value_of: ValueOf) -> str:
        """The innermost part that is not finite, for values at which the whole is not."""
        parts = (node for node in ast.walk(self.tree) if isinstance(node, ast.BinOp | ast.Call))
        faulty = [node for node in parts if not np.isfinite(evaluate(node, value_of)).all()]
        return ast.unparse(faulty[-1]) if faulty else self.text

    def _check(self, node: ast.AST, depth: int) -> None:
        children: Sequence[ast.AST] = list(ast.iter_child_nodes(node))
        column = getattr(node, "col_offset", 0)
        if depth > DEEPEST:
            raise self._fault(column, f"it nests more than {DEEPEST} operations. Simplify it")
        match node:
            case ast.Name(name):
                if name not in self._valid:
                    unknown = UnknownNameError.among(self._noun, name, self._valid)
                    raise self._fault(column, str(unknown).removesuffix("."))
                self.names.add(name)
            case ast.Constant(int() | float() as number) if abs(number) < 1e300:
                pass
            case ast.Call(ast.Name("prev"), [ast.Name(name)] as children, []):
                if not self._has_past:
                    raise self._fault(column, "leave out prev, since only this state counts")
                if name in self._step_names:
                    raise self._fault(column, "give prev a feature or a signal")
            case ast.Compare(ast.Name(name), [_], [ast.Constant(str() as label) as constant]):
                if name in self._valid and label not in self._valid[name]:
                    unknown = UnknownNameError.among(f"value of {name}", label, self._valid[name])
                    raise self._fault(constant.col_offset, str(unknown).removesuffix("."))
                constant.value = self._valid.get(name, {}).get(label)
            case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
                if len(arguments) != _FUNCTIONS[name][1]:
                    raise self._fault(column, f"give {name} {_FUNCTIONS[name][1]} argument(s)")
                children = arguments
            case ast.Call():
                raise self._fault(column, f"call only these, plainly: prev, {listing(_FUNCTIONS)}")
            case ast.BinOp(_, ast.BitXor(), right):
                raise self._fault(right.col_offset - 1, "write a power as **")
            case _ if not isinstance(node, _STRUCTURE):
                raise self._fault(column, "use only numbers, names, arithmetic and comparisons")
        for child in children:
            self._check(child, depth + 1)

    def _fault(self, column: int, problem: str) -> ShailError:
        start = max(column - 40, 0)
        return ShailError(
            f"In the expression, at character {column + 1}: {problem}.\n"
            f"    {self.text[start : start + 80]}\n    {' ' * (column - start)}^"
        )


def evaluate(tree: ast.AST, value_of: ValueOf) -> Any:
    """The value of a checked expression, or of a tree made of its parts."""
    functions = {name: function for name, (function, _) in _FUNCTIONS.items()}
    evaluator = SimpleEval(_OPERATORS, functions, lambda node: value_of(node.id, False))

    def value(node: ast.AST) -> Any:
        return evaluator.eval("", node)

    def compare(node: ast.Compare) -> Any:
        terms = [value(term) for term in (node.left, *node.comparators)]
        tests = zip(node.ops, terms, terms[1:], strict=False)
        return reduce(np.multiply, (_OPERATORS[type(op)](a, b) for op, a, b in tests))

    plain_call = evaluator.nodes[ast.Call]
    evaluator.nodes[ast.Call] = lambda node: (
        value_of(node.args[0].id, True) if node.func.id == "prev" else plain_call(node)
    )
    # simpleeval's own versions of these ask for one truth value, which an array lacks.
    evaluator.nodes |= {
        ast.Constant: lambda node: np.float64(node.value),
        ast.Compare: compare,
        ast.BoolOp: lambda node: reduce(_OPERATORS[type(node.op)], map(value, node.values)),
        ast.IfExp: lambda node: np.where(*map(value, (node.test, node.body, node.orelse))),
    }
    with np.errstate(all="ignore"):
        return value(tree)


def _degree(node: ast.AST) -> int:
    """0 for a constant, 1 for an affine expression, and more for anything else."""
    match node:
        case ast.Name():
            return 1
        case ast.UnaryOp(ast.USub() | ast.UAdd(), operand):
            return _degree(operand)
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return max(_degree(left), _degree(right))
        case ast.BinOp(left, ast.Mult(), right):
            return _degree(left) + _degree(right)
        case ast.BinOp(left, ast.Div(), right):
            return _degree(left) + 2 * _degree(right)
    return 2 * any(isinstance(part, ast.Name) for part in ast.walk(node))
