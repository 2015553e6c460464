"""What a tree and its hard rules say, as formulas that are not yet in any one language."""

import ast
from collections.abc import Iterable, Mapping
from math import inf, nextafter
from typing import NamedTuple

import numpy as np

from shail.common.expressions import evaluate
from shail.policies.bounds import names_in, substituted
from shail.policies.policy import Policy
from shail.policies.texts.formulas import call, logical_terms
from shail.policies.tree import Leaf, Path, TreeModel
from shail_protocol.actions import ActionPart
from shail_protocol.errors import ShailError


class Option(NamedTuple):
    """A choice that a leaf takes, if those before it are not allowed."""

    code: int
    label: str | float
    """Its name, or the number that it is named by."""
    forbidden: ast.expr | None


class Limits(NamedTuple):
    """What the hard rules make of a number. In each formula, the part's name stands for it."""

    clipped: ast.expr | None
    """Or None, where it moves to the nearest whole number that is not forbidden."""
    forbidden: ast.expr


class Reading:
    def __init__(self, policy: Policy) -> None:
        if not isinstance(policy.model, TreeModel):
            raise ShailError(
                f"Only a tree can be written as text, and this policy is of the kind "
                f"{policy.model.kind}. Export it as .onnx, or train with --policy tree."
            )
        self.policy, self.tree, self.space = policy, policy.model, policy.action_space

    @property
    def branches(self) -> list[tuple[ast.expr, Leaf]]:
        """Each leaf with its whole condition. Exactly one holds in any state."""
        return [(self.condition(path), leaf) for leaf, path in self.tree.leaves]

    def condition(self, path: Path) -> ast.expr:
        """With all the splits on one feature merged into one range, or one set of categories."""
        policy, sources = self.policy, self.policy.encoding.sources
        names, groups = policy.memory.names(policy.encoding.names), dict[str, Path]()
        for split, is_high in path:
            is_feature = split.input < len(sources)
            name = policy.features[sources[split.input]].name if is_feature else names[split.input]
            groups[name] = (*groups.get(name, ()), (split, is_high))
        return _joined(ast.And, (self._on_one(name, own) for name, own in groups.items()))

    def _on_one(self, name: str, path: Path) -> ast.expr:
        encoding, variable, first = self.policy.encoding, ast.Name(name), path[0][0].input
        if first < len(encoding.sources) and encoding.is_flag[first]:
            columns = np.flatnonzero(encoding.sources == encoding.sources[first])
            kept = np.ones(len(columns), bool)
            for split, is_high in path:
                kept &= ((columns == split.input) > split.threshold) == is_high
            if kept.sum() <= (~kept).sum():
                codes = encoding.codes[columns[kept]]
                return _joined(ast.Or, (_compared(variable, ast.Eq(), code) for code in codes))
            codes = encoding.codes[columns[~kept]]
            return _joined(ast.And, (_compared(variable, ast.NotEq(), code) for code in codes))
        lows = [split.threshold for split, is_high in path if is_high]
        highs = [split.threshold for split, is_high in path if not is_high]
        if lows and highs:
            ends = [variable, ast.Constant(min(highs))]
            return ast.Compare(ast.Constant(max(lows)), [ast.Lt(), ast.LtE()], ends)
        if lows:
            return _compared(variable, ast.Gt(), max(lows))
        return _compared(variable, ast.LtE(), min(highs))

    def options(self, leaf: Leaf, at: int) -> list[Option]:
        """From the likeliest choice of this part, down to the first that is always allowed."""
        part, options, ranges = self.space.parts[at], [], self._ranges(leaf)
        rules = _joined(ast.Or, (rule.tree for rule in self.policy.rules.all if rule.part == at))
        for code in np.argsort(-leaf.outputs[self.space.choices[at]], kind="stable").tolist():
            value = ast.Constant(float(part.values[code]))
            forbidden = _folded(substituted(rules, {part.name: value}), ranges)
            if not isinstance(forbidden, ast.Constant):
                options.append(Option(code, label_of(part, code), forbidden))
            elif not forbidden.value:
                options.append(Option(code, label_of(part, code), None))
                if not self.policy.masked:
                    break
        return options

    def _ranges(self, leaf: Leaf) -> dict[str, tuple[float, float]]:
        """The least and the greatest value that inputs can have in the leaf."""
        ranges, names = dict[str, tuple[float, float]](), self.policy.input_names
        for split, is_high in dict(self.tree.leaves)[leaf]:
            low, high = ranges.get(names[split.input], (-inf, inf))
            above = max(low, nextafter(split.threshold, inf)), high
            ranges[names[split.input]] = above if is_high else (low, min(high, split.threshold))
        return ranges

    def amount(self, leaf: Leaf, at: int) -> float:
        """Of a part that is a number, before the hard rules."""
        place = self.space.logits + self.space.numbers.tolist().index(at)
        return float(self.space.nearest(np.full(len(self.space.parts), leaf.outputs[place]))[at])

    def limits(self, at: int) -> Limits | None:
        rules, part = self.policy.rules, self.space.parts[at]
        own = [rule.tree for rule in rules.all if rule.part == at]
        if part.choices or not own:
            return None
        clipped: ast.expr = ast.Name(part.name)
        low, high = map(ast.Constant, self.space.limits[:, at].tolist())
        bounds = [bound for bound in rules.bounds if bound.part == at]
        for bound in bounds:
            when, limit = _folded(bound.when, {}), _worked_out(bound.limit)
            if not isinstance(when, ast.Constant):
                limit = call("where", when, limit, high if bound.is_upper else low)
            elif not when.value:
                continue
            clipped = call("min" if bound.is_upper else "max", clipped, limit)
        if part.low is not None and any(bound.is_upper for bound in bounds):
            clipped = call("max", clipped, low)
        if part.high is not None and not all(bound.is_upper for bound in bounds):
            clipped = call("min", clipped, high)
        return Limits(clipped if bounds else None, _joined(ast.Or, own))

    def notes(self) -> list[str]:
        """What anyone who applies the tree must know."""
        policy = self.policy
        notes = [f"Hard rule: never {text}" for text in policy.never]
        if policy.sample:
            notes.append(
                "This gives the likeliest action. The policy was measured as it draws them."
            )
        if policy.repeat > 1:
            notes.append(f"Hold each action for {policy.repeat} steps.")
        return notes


def label_of(part: ActionPart, code: int) -> str | float:
    name, value = part.choices[code], float(part.values[code])
    try:
        return value if "_" not in name and float(name) == value else name
    except ValueError:
        return name


def _folded(node: ast.expr, ranges: Mapping[str, tuple[float, float]]) -> ast.expr:
    """A condition without the parts that are already decided, for names within these ranges."""
    if terms := logical_terms(node):
        return _joined(terms[0], (_folded(term, ranges) for term in terms[1]))
    match node:
        case ast.Compare(ast.Name(name), [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()], [limit]):
            if name in ranges and not names_in(limit):
                at_low, at_high = evaluate(node, lambda *_: np.array(ranges[name]))
                return ast.Constant(bool(at_low)) if at_low == at_high else node
    return node if names_in(node) else ast.Constant(bool(evaluate(node, lambda *_: 0) != 0))


def _worked_out(node: ast.expr) -> ast.expr:
    """A formula that names nothing becomes its value."""
    if names_in(node) or not np.isfinite(value := float(evaluate(node, lambda *_: 0))):
        return node
    return ast.Constant(value)


def _joined(kind: type[ast.boolop], terms: Iterable[ast.expr]) -> ast.expr:
    """For use as a condition only: a lone term is not made 0 or 1."""
    decisive, left = kind is ast.Or, []
    for term in terms:
        if not isinstance(term, ast.Constant):
            left.append(term)
        elif bool(term.value) == decisive:
            return ast.Constant(decisive)
    if len(left) > 1:
        return ast.BoolOp(kind(), left)
    return left[0] if left else ast.Constant(not decisive)


def _compared(variable: ast.Name, test: ast.cmpop, value: float) -> ast.expr:
    return ast.Compare(variable, [test], [ast.Constant(float(value))])
