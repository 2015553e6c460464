"""How a policy's action changes along a feature: its partial dependence (Friedman 2001)."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shail.data.demonstrations import Demonstrations
from shail.policies.policy import Policy
from shail.runs.agreement import inputs_at
from shail_protocol.environment import Feature
from shail_protocol.episodes import Floats, Integers
from shail_protocol.errors import ShailError

MOST_FEATURES, MOST_CHOICES, MOST_POINTS, MOST_PAIRS = 4, 6, 40, 300
_MOST_STATES, _LEAST_STATES, _MOST_TRIALS, _MOST_CANDIDATES = 100, 8, 3000, 2000


class Response(NamedTuple):
    feature: Feature
    grid: Floats
    part: str
    """The name of the part of the action that the feature moves most."""
    choices: list[str]
    """Empty where that is a number."""
    curves: Floats
    """(grid, curves): how often each choice is taken, or a number's 10%, 50% and 90% points."""
    shown: Floats
    """Demonstrated pairs: the feature's value, and the number or the place among `choices`."""


def find_responses(policy: Policy, states: Demonstrations, pairs: Demonstrations) -> list[Response]:
    """For the features whose shuffling changes most actions in these states.

    Where the action is one of a list, they are attributes, and are changed for one candidate.
    """
    features = policy.candidates or policy.features
    probe = _Probe.of(policy, states, max(_MOST_TRIALS // len(features), _LEAST_STATES))
    rng, effects = np.random.default_rng(0), np.zeros((len(features), probe.usual.shape[1]))
    table = _table(states)
    for at in range(len(features)):
        with suppress(ShailError):  # The rules may forbid everything in a made-up state.
            shuffled = rng.choice(table[:, at], (1, len(probe.states)))
            effects[at] = probe.change(probe.actions(at, shuffled)[0])
    responses = []
    for at in np.argsort(-effects.sum(axis=1), kind="stable")[:MOST_FEATURES].tolist():
        if effects[at].any():
            with suppress(ShailError):
                grid = _grid(features[at], table[:, at])
                responses.append(_response(probe, pairs, at, grid, int(effects[at].argmax())))
    return responses


@dataclass
class _Probe:
    """A few states, in which to try other values of a feature."""

    policy: Policy
    states: Demonstrations
    inputs: Floats
    places: Integers | None
    """Of the candidate in each list whose attributes are changed."""

    @classmethod
    def of(cls, policy: Policy, states: Demonstrations, most: int) -> _Probe:
        rng, most = np.random.default_rng(0), min(most, _MOST_STATES)
        rows, places = rng.permutation(len(states)), None
        if policy.candidates and (legal := states.legal) is not None:
            most = min(most, max(_MOST_CANDIDATES // legal.shape[1], _LEAST_STATES))
            rows = rows[np.argsort(legal.sum(axis=1)[rows] < 2, kind="stable")[:most]]
            places = (legal[rows] * rng.uniform(1, 2, legal[rows].shape)).argmax(axis=1)
        return cls(policy, states[rows[:most]], inputs_at(policy, states)[rows[:most]], places)

    @cached_property
    def usual(self) -> Floats:
        own = self.states.features[:, 0] if self.places is None else self._attributes[:, 0]
        return np.asarray(self.actions(0, own[None])[0])

    @property
    def _attributes(self) -> Floats:
        return np.asarray(self.states.candidates)[np.arange(len(self.states)), self.places]

    def actions(self, at: int, values: Floats) -> Floats:
        """The codes, (trials, states, parts), with this feature at values (trials, states).

        For candidates: 0 where the changed one is chosen, and else 1.
        """
        policy, states = self.policy, self.states
        rows = np.tile(np.arange(len(states)), len(values))
        features, inputs = states.features[rows], self.inputs[rows]
        legal = None if states.legal is None else states.legal[rows]
        if states.candidates is None or self.places is None:
            features[:, at] = values.ravel()
            inputs[:, : len(policy.encoding.sources)] = policy.encoding.expand(features)
            codes = policy.decide(inputs, features, legal)
        else:
            candidates = states.candidates[rows]
            candidates[np.arange(len(rows)), self.places[rows], at] = values.ravel()
            codes = policy.decide(inputs, features, legal, candidates) != self.places[rows]
        return np.asarray(codes, np.float64).reshape(*values.shape, -1)

    def change(self, actions: Floats) -> Floats:
        """For each part: the share of choices that differ, or a number's move in deviations."""
        numbers, changes = self.policy.action_space.numbers, (actions != self.usual) * 1.0
        deviations = np.vstack([self.usual, actions])[:, numbers].std(axis=0)
        changes[:, numbers] = np.abs(actions - self.usual)[:, numbers] / (deviations + 1e-300)
        return np.asarray(changes.mean(axis=0))


def _table(pairs: Demonstrations) -> Floats:
    """A row for each state, or for each candidate."""
    return pairs.features if pairs.lists is None else pairs.lists.rows


def _grid(feature: Feature, values: Floats) -> Floats:
    """Even steps for the rare values and quantiles for the common ones, unless there are few."""
    distinct = np.unique(values)
    has_gap = np.diff(distinct).max(initial=0) > max(np.ptp(distinct) / 10, 1)
    if feature.kind != "REAL" or (len(distinct) <= MOST_POINTS and not has_gap):
        return distinct[:MOST_POINTS]
    common = np.quantile(values, np.linspace(0, 1, MOST_POINTS // 2), method="nearest")
    return np.union1d(common, np.linspace(distinct[0], distinct[-1], MOST_POINTS // 2))


def _response(probe: _Probe, pairs: Demonstrations, at: int, grid: Floats, moved: int) -> Response:
    policy, space = probe.policy, probe.policy.action_space
    feature, part = (policy.candidates or policy.features)[at], space.parts[moved]
    actions = probe.actions(at, np.repeat(grid[:, None], len(probe.states), axis=1))[..., moved]
    taken = space.columns(pairs.codes(space))[:, moved]
    if pairs.legal is not None and policy.candidates:
        taken = (np.arange(pairs.legal.shape[1]) != taken[:, None])[pairs.legal]
        choices, curves = ["chosen", "passed over"], (actions == 0).mean(axis=1)[:, None]
    elif part.choices:
        own = np.bincount(actions.astype(np.int64).ravel(), minlength=len(part.choices))
        counts = own / own.sum() + np.bincount(taken.astype(int), None, len(own)) / len(taken)
        kept = np.sort(np.argsort(-counts, kind="stable")[:MOST_CHOICES])
        choices, curves = [part.choices[c] for c in kept], (actions[..., None] == kept).mean(axis=1)
        taken = np.where(np.isin(taken, kept), np.searchsorted(kept, taken), np.nan)
    else:
        choices, curves = [], np.quantile(actions, [0.1, 0.5, 0.9], axis=1, method="nearest").T
    shown = np.column_stack([_table(pairs)[:, at], taken])
    shown = shown[~np.isnan(shown[:, 1]) & (np.isin(shown[:, 0], grid) | (not feature.categories))]
    some = np.random.default_rng(0).permutation(len(shown))[:MOST_PAIRS]
    return Response(feature, grid, part.name, choices, curves, shown[some])
