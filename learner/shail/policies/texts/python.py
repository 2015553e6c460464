"""A tree as a Python module, which needs nothing of shail."""

import ast
from collections.abc import Iterator
from textwrap import indent
from typing import ClassVar, override

from shail.common.text import printable
from shail.policies.texts.branches import Limits, Reading
from shail.policies.texts.formulas import Language
from shail.policies.tree import Leaf

_REFUSAL = 'raise ValueError(f"No action is allowed in {state}.")'


class Python(Language):
    """What could raise an error goes through NumPy, which gives ∞ or NaN as the policy does."""

    words: ClassVar = {
        **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
        **{ast.And: "and", ast.Or: "or", ast.Not: "not"},
    }
    forms: ClassVar = {
        ast.Div: "np.divide({0}, {1})",
        ast.FloorDiv: "np.floor_divide({0}, 1.0 * {1})",
        ast.Mod: "np.mod({0}, 1.0 * {1})",
        ast.Pow: "np.float_power({0}, {1})",
        **{name: f"np.{name}({{0}})" for name in ("sign", "sqrt", "exp", "log")},
        **{name: f"np.{name}({{0}})" for name in ("sin", "cos", "tanh")},
        "abs": "abs({0})",
        "min": "np.minimum({0}, {1})",
        "max": "np.maximum({0}, {1})",
        "where": "({1} if {0} else {2})",
    }

    def __init__(self, reading: Reading) -> None:
        super().__init__(reading.policy.features)
        self._parts = reading.space.names

    @override
    def variable(self, name: str) -> str:
        return "amount" if name in self._parts else f"state[{name!r}]"

    @override
    def text(self, text: str) -> str:
        return repr(text)


def as_python(reading: Reading) -> str:
    """`decide(state)` takes the features by name, and gives a choice by its name."""
    language, parts, masked = Python(reading), reading.space.parts, reading.policy.masked
    arguments = "state, legal" if masked else "state"
    body, helpers = list(_checks(reading, language)), []
    if len(parts) == 1:
        body += _part(reading, language, 0)
    else:
        body.append("return {")
        for at, part in enumerate(parts):
            has_legal = masked and part.choices
            own = f"state, legal[{part.name!r}]" if has_legal else "state"
            body.append(f"    {part.name!r}: part_{at}({own}),")
            signature = f"part_{at}({'state, legal' if has_legal else 'state'})"
            helpers.append(_function(signature, _part(reading, language, at)))
        body.append("}")
    code = "\n\n\n".join([_function(f"decide({arguments})", iter(body)), *helpers])

    head = ['"""A decision tree, written by shail.', ""]
    head.append("`state` is a dict of the features. Categories and choices go by their names.")
    if masked:
        by_part = ", in a dict by the part's name" * (len(parts) > 1)
        head.append(f"`legal` is a list of the legal choices{by_part}.")
    head += ['"""', "", "import math", *["", "import numpy as np"] * ("np." in code), ""]
    if notes := [f"# {printable(note)}" for note in reading.notes()]:
        head += [*notes, ""]
    return "\n".join([*head, "", code, ""])


def _function(head: str, body: Iterator[str]) -> str:
    return f"def {head}:\n" + indent("\n".join(body), "    ")


def _checks(reading: Reading, language: Python) -> Iterator[str]:
    features = reading.policy.features
    if numbers := [feature.name for feature in features if not feature.categories]:
        yield f"if not all(math.isfinite(state[name]) for name in {numbers!r}):"
        yield '    raise ValueError(f"A feature is not a finite number in {state}.")'
    for feature in features:
        if feature.categories:
            yield f"if {language.variable(feature.name)} not in [{language.categories(feature)}]:"
            yield '    raise ValueError(f"A category is unknown in {state}.")'
    yield ""


def _part(reading: Reading, language: Python, at: int) -> Iterator[str]:
    branches, limits = reading.branches, reading.limits(at)
    for index, (condition, leaf) in enumerate(branches):
        lines = _outcome(reading, language, leaf, at, "amount =" if limits else "return")
        if len(branches) == 1:
            yield from lines
            continue
        test = f"{'elif' if index else 'if'} {language.truth(condition)}:"
        yield test if index < len(branches) - 1 else f"else:  # {language.truth(condition)}"
        yield from (f"    {line}" for line in lines)
    if limits:
        yield from _limited(reading, language, at, limits)


def _outcome(reading: Reading, language: Python, leaf: Leaf, at: int, give: str) -> Iterator[str]:
    if not reading.space.parts[at].choices:
        yield f"{give} {language.literal(reading.amount(leaf, at))}"
        return
    for option in reading.options(leaf, at):
        label = language.literal(option.label)
        tests = [f"{label} in legal"] * reading.policy.masked
        tests += [f"not ({language.truth(option.forbidden)})"] if option.forbidden else []
        if not tests:
            yield f"return {label}"
            return
        yield from (f"if {' and '.join(tests)}:", f"    return {label}")
    yield _REFUSAL


def _limited(reading: Reading, language: Python, at: int, limits: Limits) -> Iterator[str]:
    forbidden, (low, high) = language.truth(limits.forbidden), reading.space.limits[:, at]
    yield ""
    if limits.clipped:
        kind = "int" if reading.space.is_whole[at] else "float"
        yield f"amount = {kind}({language.number(limits.clipped)})"
        yield from (f"if math.isnan(amount) or {forbidden}:", f"    {_REFUSAL}", "return amount")
        return
    yield "wanted = amount"
    yield f"for amount in sorted(range({low:.0f}, {high + 1:.0f}), key=lambda n: abs(n - wanted)):"
    yield from (f"    if not ({forbidden}):", "        return amount", _REFUSAL)
