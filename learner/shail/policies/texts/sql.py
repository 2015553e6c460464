"""A tree as a query in standard SQL, on a table `states` with a column for each feature."""

import ast
from collections.abc import Iterator
from typing import ClassVar, override

from shail.common.text import printable
from shail.data.writing import legal_names
from shail.policies.bounds import substituted
from shail.policies.texts.branches import Limits, Reading
from shail.policies.texts.formulas import Language
from shail.policies.tree import Leaf
from shail_protocol.errors import ShailError

_TRIED = "an amount to try"
"""A name that no feature can have."""


class Sql(Language):
    words: ClassVar = {
        **{ast.Eq: "=", ast.NotEq: "<>", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
        **{ast.And: "AND", ast.Or: "OR", ast.Not: "NOT"},
    }
    forms: ClassVar = {
        ast.Div: "1.0 * {0} / NULLIF({1}, 0)",
        ast.FloorDiv: "FLOOR(1.0 * {0} / NULLIF({1}, 0))",
        ast.Mod: "{0} - {1} * FLOOR(1.0 * {0} / NULLIF({1}, 0))",
        ast.Pow: "POWER({0}, {1})",
        **{name: f"{name.upper()}({{0}})" for name in ("abs", "sign", "sqrt", "exp")},
        **{name: f"{name.upper()}({{0}})" for name in ("sin", "cos", "tanh")},
        "log": "LN({0})",
        "min": "CASE WHEN {0} <= {1} THEN {0} ELSE {1} END",
        "max": "CASE WHEN {0} >= {1} THEN {0} ELSE {1} END",
        "where": "CASE WHEN {0} THEN {1} WHEN NOT ({0}) THEN {2} END",
    }
    chains_comparisons = False

    @override
    def variable(self, name: str) -> str:
        """With its table's name, since SQLite would read an unknown column as text."""
        return "a.amount" if name == _TRIED else f"s.{_quoted(name, '"')}"

    @override
    def text(self, text: str) -> str:
        return _quoted(text, "'")


def as_sql(reading: Reading) -> str:
    """It adds the column `policy_PART` for each part, which is NULL where `predict` refuses."""
    language, space = Sql(reading.policy.features), reading.space
    columns, limited, ranges = [], [], []
    for at, part in enumerate(space.parts):
        limits, name = reading.limits(at), _quoted(f"policy_{part.name}", '"')
        first = _quoted(f"tree_{part.name}", '"') if limits else name
        columns.append(_case(_cases(reading, language, at), first))
        if limits:
            limited.append(_case(_limited(reading, language, at, limits), name))
        if limits and not limits.clipped:
            low, high = map(language.literal, space.limits[:, at])
            ranges.append(
                f"amounts_{at} (amount) AS (\n  SELECT {low} UNION ALL "
                f"SELECT amount + 1 FROM amounts_{at} WHERE amount < {high}\n)"
            )
    query = _select(columns, "states")
    if limited:
        tables = ",\n".join([*ranges, f"tree AS (\n{query}\n)"])
        query = f"WITH {'RECURSIVE ' * bool(ranges)}{tables}\n{_select(limited, 'tree')}"
    notes = "A decision tree, written by shail. NULL means a bad state, or that nothing is allowed."
    return "".join(f"-- {printable(note)}\n" for note in (notes, *reading.notes())) + query + ";\n"


def _select(columns: list[str], table: str) -> str:
    return "SELECT s.*,\n" + ",\n".join(columns) + f"\nFROM {table} s"


def _case(lines: Iterator[str], name: str) -> str:
    return "\n".join(["  CASE", *(f"    {line}" for line in lines), f"  END AS {name}"])


def _cases(reading: Reading, language: Sql, at: int) -> Iterator[str]:
    for feature in reading.policy.features:
        column = language.variable(feature.name)
        unknown = f" OR {column} NOT IN ({language.categories(feature)})" * bool(feature.categories)
        yield f"WHEN {column} IS NULL{unknown} THEN NULL"
    for condition, leaf in reading.branches:
        yield f"WHEN {language.truth(condition)}"
        yield f"  THEN {_outcome(reading, language, leaf, at)}"


def _outcome(reading: Reading, language: Sql, leaf: Leaf, at: int) -> str:
    if not reading.space.parts[at].choices:
        return language.literal(reading.amount(leaf, at))
    flags, cases = legal_names(reading.space)[reading.space.choices[at]], list[str]()
    for option in reading.options(leaf, at):
        label = language.literal(option.label)
        tests = [f"{language.variable(flags[option.code][0])} = 1"] * reading.policy.masked
        tests += [f"NOT ({language.truth(option.forbidden)})"] if option.forbidden else []
        if not (tests or cases):
            return label
        cases.append(f"WHEN {' AND '.join(tests)} THEN {label}" if tests else f"ELSE {label}")
    return f"CASE {' '.join(cases)} END" if cases else "NULL"


def _limited(reading: Reading, language: Sql, at: int, limits: Limits) -> Iterator[str]:
    name = reading.space.names[at]
    wanted = ast.Name(f"tree_{name}")
    yield f"WHEN {(own := language.number(wanted))} IS NULL THEN NULL"
    if limits.clipped:
        clipped = substituted(limits.clipped, {name: wanted})
        yield f"WHEN NOT ({language.truth(substituted(limits.forbidden, {name: clipped}))})"
        yield f"  THEN {language.number(clipped)}"
        return
    allowed = f"NOT ({language.truth(substituted(limits.forbidden, {name: ast.Name(_TRIED)}))})"
    below, above = (
        f"(SELECT {pick}(a.amount) FROM amounts_{at} a WHERE a.amount {side} {own} AND {allowed})"
        for pick, side in (("MAX", "<="), ("MIN", ">="))
    )
    yield f"WHEN NOT ({language.truth(substituted(limits.forbidden, {name: wanted}))}) THEN {own}"
    yield f"WHEN {above} - {own}"
    yield f"  < {own} - {below}"
    yield f"  THEN {above}"
    yield f"ELSE COALESCE({below},"
    yield f"  {above})"


def _quoted(text: str, quote: str) -> str:
    if "\0" in text:
        raise ShailError(f"SQL cannot hold the name {text!r}. Rename it, or export as Python.")
    return quote + text.replace(quote, 2 * quote) + quote
