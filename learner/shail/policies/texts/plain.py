"""A tree in plain words, for the report and for whoever signs it off."""

import ast
from typing import ClassVar, override

from shail.common.formatting import counted
from shail.common.text import printable
from shail.policies.texts.branches import Reading
from shail.policies.texts.formulas import Language
from shail.policies.tree import Leaf


class Plain(Language):
    words: ClassVar = {
        **{ast.Eq: "is", ast.NotEq: "is not", ast.Lt: "<", ast.LtE: "≤", ast.Gt: ">", ast.GtE: "≥"},
        **{ast.And: "and", ast.Or: "or", ast.Not: "not"},
    }
    forms: ClassVar = {
        **{ast.Div: "{0} / {1}", ast.FloorDiv: "floor({0} / {1})"},
        **{ast.Mod: "{0} mod {1}", ast.Pow: "{0} ^ {1}"},
        **{name: f"{name}({{0}})" for name in ("abs", "sign", "sqrt", "exp", "log")},
        **{name: f"{name}({{0}})" for name in ("sin", "cos", "tanh")},
        **{"min": "min({0}, {1})", "max": "max({0}, {1})", "where": "({1} if {0}, else {2})"},
    }

    @override
    def variable(self, name: str) -> str:
        return printable(name)

    @override
    def text(self, text: str) -> str:
        """Anything but a single word goes in quotes."""
        return text if text.isidentifier() else '"' + printable(text).replace('"', '""') + '"'


def as_plain_text(reading: Reading) -> str:
    language, branches = Plain(reading.policy.features), reading.branches
    lines = [
        f"A decision tree of {counted(len(branches), 'case')}. Exactly one holds at a time.",
        "",
    ]
    for number, (condition, leaf) in enumerate(branches, 1):
        when = f"If {language.truth(condition)}:" if len(branches) > 1 else "Always:"
        lines += [f"{number:3}. {when}", *(f"       {x}" for x in outcomes(reading, leaf))]
    notes = reading.notes()
    if any(map(reading.limits, range(len(reading.space.parts)))):
        notes.append("In place of a forbidden amount, take the nearest that is allowed.")
    if reading.policy.masked:
        notes.append("Pass over any choice that is not legal at the time.")
    return "\n".join([*lines, *[""] * bool(notes), *map(printable, notes), ""])


def outcomes(reading: Reading, leaf: Leaf) -> list[str]:
    """What the leaf does, for each part of the action."""
    language, parts, found = Plain(reading.policy.features), reading.space.parts, []
    for at, part in enumerate(parts):
        if part.choices:
            words = "; otherwise ".join(
                language.literal(option.label)
                + (f", unless {language.truth(option.forbidden)}" if option.forbidden else "")
                for option in reading.options(leaf, at)
            )
        else:
            words = language.literal(reading.amount(leaf, at))
        found.append(f"{language.variable(part.name)}: {words}" if len(parts) > 1 else words)
    return found
