"""Hard rules: expressions of the state and the action that a policy never makes true."""

import ast
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np

from shail.common.blocks import by_blocks
from shail.common.expressions import Expression, evaluate
from shail.policies.bounds import Bound, BoundFinder, NotABound, names_in, substituted
from shail_protocol.actions import ActionPart, ActionSpace
from shail_protocol.environment import Environment, Feature
from shail_protocol.episodes import Actions, Flags, Floats
from shail_protocol.errors import ShailError, listing

MOST_VALUES = 10_000
"""A whole quantity with no more takes any rule, since each of its values can be tried."""

MOST_BOUNDS = 100
"""Of one rule."""


class Rule(NamedTuple):
    text: str
    part: int
    """The one part of the action that it names."""
    tree: ast.expr


class Rules:
    """A choice or a candidate that breaks one is masked, and a number moves to the nearest allowed.

    Methods take the features of n states, (n, d), and their candidates, (n, K, attributes).
    """

    def __init__(
        self,
        texts: Sequence[str],
        features: Sequence[Feature],
        space: ActionSpace,
        attributes: Sequence[Feature] = (),
    ) -> None:
        self._features, self._space, self._attributes = features, space, attributes
        self.all = [self._parsed(text) for text in texts]
        self.masks = [rule for rule in self.all if _is_countable(space.parts[rule.part])]
        """Those that are tried on every value of their part."""
        self.bounds = [b for rule in self.all if rule not in self.masks for b in self._bounds(rule)]
        """What all the others come to."""
        self._on_choices = [rule for rule in self.all if rule.part in space.choices]

    @classmethod
    def of(cls, texts: Sequence[str], environment: Environment) -> Self:
        return cls(texts, environment.features, environment.action_space, environment.candidates)

    def __len__(self) -> int:
        return len(self.all)

    def broken(self, features: Floats, codes: Actions, candidates: Floats | None = None) -> Flags:
        """Which rules each action breaks: (n, rules)."""
        values = self._space.columns(self._space.values(codes))
        chosen = None if candidates is None else candidates[np.arange(len(codes)), codes, None]
        broken = np.zeros((len(codes), len(self)), bool)
        for at, rule in enumerate(self.all):
            broken[:, [at]] = self._forbids(rule, features, values[:, [rule.part]], chosen)
        return broken

    def narrowed(self, features: Floats, legal: Any, candidates: Floats | None = None) -> Any:
        """`legal` without the forbidden choices. None allows all. A state may be left with none."""
        if not self._on_choices:
            return legal
        space = self._space
        shape = (len(features), space.logits) if candidates is None else candidates.shape[:2]
        allowed = np.broadcast_to(True if legal is None else legal, shape).copy()
        for rule in self._on_choices:
            values = space.parts[rule.part].values if candidates is None else np.zeros(1)
            logits = space.choices[rule.part] if candidates is None else slice(None)
            allowed[:, logits] &= ~self._forbids(rule, features, values, candidates)
        return allowed

    def allowed(self, features: Floats, legal: Any, candidates: Floats | None = None) -> Any:
        """As `narrowed`, for states in which there has to be an action."""
        allowed = self.narrowed(features, legal, candidates)
        for part in {rule.part for rule in self._on_choices}:
            logits = self._space.choices[part] if candidates is None else slice(None)
            self._require(allowed[:, logits].any(axis=1), features, part)
        return allowed

    def nearest(self, features: Floats, codes: Actions) -> Actions:
        """With each number at the nearest value that is allowed, and the lower of a tie."""
        for part in sorted({rule.part for rule in self.all} - self._space.choices.keys()):
            codes = codes.copy()
            move = self._moved if _is_countable(self._space.parts[part]) else self._clipped
            codes[:, part] = move(part, features, codes[:, part])
            self._require(
                ~self._any_forbids(part, features, codes[:, [part]])[:, 0], features, part
            )
        return codes

    def _moved(self, part: int, features: Floats, numbers: Floats) -> Floats:
        low, high = self._space.limits[:, part]
        values, numbers = np.arange(low, high + 1), numbers.copy()

        def nearest(rows: Floats) -> Floats:
            forbidden = self._any_forbids(part, rows[:, :-1], values)
            return values[np.where(forbidden, np.inf, np.abs(values - rows[:, -1:])).argmin(axis=1)]

        broken = self._any_forbids(part, features, numbers[:, None])[:, 0]
        numbers[broken] = by_blocks(
            nearest, np.column_stack([features, numbers])[broken], len(values)
        )
        return numbers

    def _clipped(self, part: int, features: Floats, numbers: Floats) -> Floats:
        """A number is first rounded to the type in which the simulator takes it."""
        (low, high), dtype = self._space.limits[:, part], self._space.native_layout.dtypes[part]
        dtype, names = dtype if "float" in dtype else "float64", self._state(features)
        numbers = numbers[:, None].astype(dtype)
        for bound in (bound for bound in self.bounds if bound.part == part):
            exact = np.clip(_value(bound.limit, names), low, high)
            limit, inwards = exact.astype(dtype), low if bound.is_upper else high
            is_beyond = limit > exact if bound.is_upper else limit < exact
            limit = np.where(is_beyond, np.nextafter(limit, np.array(inwards, dtype)), limit)
            clipped = (np.fmin if bound.is_upper else np.fmax)(numbers, limit)
            numbers = np.where(_value(bound.when, names) != 0, clipped, numbers)
        return numbers[:, 0].astype(np.float64)

    def _any_forbids(self, part: int, features: Floats, values: Floats) -> Flags:
        rules = (rule for rule in self.all if rule.part == part)
        return np.asarray(np.any([self._forbids(rule, features, values) for rule in rules], axis=0))

    def _forbids(self, rule: Rule, features: Floats, values: Any, candidates: Any = None) -> Flags:
        """For each state, and each of the part's values or each candidate."""
        names = self._state(features) | {self._space.names[rule.part]: values.astype(np.float64)}
        names |= {each.name: candidates[..., at] for at, each in enumerate(self._attributes)}
        forbidden = _value(rule.tree, names) != 0
        return np.broadcast_to(forbidden, (len(features), forbidden.shape[-1]))

    def _state(self, features: Floats) -> dict[str, Any]:
        columns = np.asarray(features, np.float64).T[..., None]
        return {feature.name: columns[at] for at, feature in enumerate(self._features)}

    def _require(self, has_action: Any, features: Floats, part: int) -> None:
        if has_action.all():
            return
        state = [
            f"{f.name}={next((k for k, code in f.codes.items() if code == value), f'{value:g}')}"
            for f, value in zip(self._features, features[has_action.argmin()], strict=True)
        ]
        rules = "; ".join(f"`{rule.text}`" for rule in self.all if rule.part == part)
        raise ShailError(
            f"The rules forbid every {'candidate' if self._attributes else 'possible action'} in "
            f"the state ({listing(state, 50)}): {rules}. Narrow a rule, so that one is always left."
        )

    def _parsed(self, text: str) -> Rule:
        if not isinstance(text, str):
            raise ShailError(f"A rule is {text!r:.100}. Give an expression in quotes.")
        parts = () if self._attributes else self._space.parts
        labels: dict[str, Mapping[str, float]] = {
            **{each.name: each.codes for each in (*self._features, *self._attributes)},
            **{p.name: dict(zip(p.choices, p.values.tolist(), strict=True)) for p in parts},
        }
        aliases = {feature.alias: feature.name for feature in self._features if feature.alias}
        aliases |= {"action": parts[0].name} if len(parts) == 1 else {}
        labels |= {alias: labels[name] for alias, name in aliases.items()}
        try:
            expression = Expression(text, labels, has_past=False, noun="feature or action")
        except ShailError as error:
            raise ShailError(f"The rule `{text:.200}` is wrong. {error}") from None
        tree = substituted(expression.tree, {old: ast.Name(new) for old, new in aliases.items()})

        places = {part.name: at for at, part in enumerate(parts)}
        places |= {attribute.name: 0 for attribute in self._attributes}
        if len(named := {places[name] for name in names_in(tree) if name in places}) != 1:
            wanted = "a candidate's attribute" if self._attributes else "one part of the action"
            raise ShailError(
                f"The rule `{expression.text}` must name {wanted}, to say what it forbids: "
                f"{listing(places)}." + " Give each part a rule of its own." * bool(named)
            )
        return Rule(expression.text, named.pop(), tree)

    def _bounds(self, rule: Rule) -> list[Bound]:
        part = self._space.parts[rule.part]
        finder = BoundFinder(rule.part, part.name, part.kind == "WHOLE")
        try:
            bounds = list(islice(finder.bounds(rule.tree), MOST_BOUNDS + 1))
        except NotABound:
            raise ShailError(
                f"The rule `{rule.text}` is no bound on the number {part.name}, so there is "
                f"nowhere to clip it. Write it like `{part.name} > LIMIT` or `CONDITION and "
                f"{part.name} < LIMIT`."
            ) from None
        if len(bounds) > MOST_BOUNDS:
            raise ShailError(f"The rule `{rule.text}` sets over {MOST_BOUNDS} bounds. Simplify it.")
        return bounds


def _is_countable(part: ActionPart) -> bool:
    low, high = part.bounds
    return bool(part.choices) or (part.kind == "WHOLE" and high - low < MOST_VALUES)


def _value(tree: ast.expr, names: Mapping[str, Any]) -> Any:
    return np.asarray(evaluate(tree, lambda name, _: names[name]))
