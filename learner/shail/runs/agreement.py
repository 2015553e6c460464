"""How closely a policy, acting as it will be deployed, matches the teacher's actions."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from shail.data.demonstrations import Demonstrations
from shail.policies.demonstrated import demonstrated_inputs
from shail.policies.distributions import random_noise
from shail.policies.policy import Policy
from shail.runs.results import Match, Result
from shail_protocol.actions import ActionSpace
from shail_protocol.episodes import Flags, Floats

_ROWS_AT_ONCE = 10_000
_DRAWS = 20_000
"""A policy that draws its numbers is measured on at least this many actions."""


class _Agreement(NamedTuple):
    whole: Match
    parts: dict[str, Match]
    recall: dict[str, float]


def agreement(
    policy: Policy | None, space: ActionSpace, training: Demonstrations, test: Demonstrations | None
) -> Result:
    """With no policy, that of the expert, which matches the pairs that it made."""

    def measured(pairs: Demonstrations | None, rows: Flags) -> _Agreement:
        if not (pairs and rows.any() and (policy or pairs.expert)):
            return _Agreement(Match(), {}, {})
        if not policy:
            return _perfect(space)
        shown = space.columns(pairs.codes(space))
        return _of_policy(
            policy, outputs_at(policy, pairs)[rows], pairs.features[rows], shown[rows]
        )

    unseen = _unseen(test, training) if test else np.zeros(0, bool)
    trained, tested = measured(training, np.ones(len(training), bool)), measured(test, unseen)
    detailed = tested if unseen.any() else trained
    return Result(
        train_accuracy=trained.whole.accuracy,
        test_accuracy=tested.whole.accuracy,
        train_mean_error=trained.whole.mean_error,
        test_mean_error=tested.whole.mean_error,
        train_explained_variance=trained.whole.explained_variance,
        test_explained_variance=tested.whole.explained_variance,
        recall=detailed.recall,
        parts=detailed.parts if len(space.parts) > 1 else {},
        test_pairs=int(unseen.sum()),
        test_pairs_left_out=int((~unseen).sum()),
    )


def inputs_at(policy: Policy, pairs: Demonstrations) -> Floats:
    return demonstrated_inputs(pairs, policy.encoding, policy.memory)


def outputs_at(policy: Policy, pairs: Demonstrations) -> Floats:
    return policy.outputs(inputs_at(policy, pairs), pairs.legal, pairs.features, pairs.candidates)


def log_chances_of(space: ActionSpace, outputs: Floats, codes: Floats) -> Floats:
    """Of these actions' choices, (n, parts). Those of numbers are 0."""
    chances, rows = np.zeros(codes.shape), np.arange(len(codes))
    for at, logits in space.choices.items():
        chances[:, at] = log_softmax(outputs[:, logits], axis=1)[rows, codes[:, at].astype(int)]
    return chances


def _of_policy(policy: Policy, outputs: Floats, features: Floats, shown: Floats) -> _Agreement:
    space, choices = policy.action_space, list(policy.action_space.choices)
    if policy.sample:
        hits = np.exp(log_chances_of(space, outputs, shown))
    else:
        hits = space.columns(policy.actions_for(outputs, features, None)) == shown
    parts = {at: Match(float(hits[:, at].mean())) for at in choices}
    numbers = _of_numbers(policy, outputs, features, shown) if len(space.numbers) else {}
    whole = Match(
        float(hits[:, choices].prod(axis=1).mean()) if choices else None,
        _mean(match.mean_error for match in numbers.values()),
        _mean(match.explained_variance for match in numbers.values()),
    )
    recall = {}
    if choices and len(space.parts) == 1 and not policy.candidates:
        codes, names = shown[:, 0].astype(int), space.parts[0].choices
        counts, totals = np.bincount(codes), np.bincount(codes, hits[:, 0])
        recall = {names[code]: float(totals[code] / counts[code]) for code in counts.nonzero()[0]}
    parts |= numbers
    return _Agreement(whole, {name: parts[at] for at, name in enumerate(space.names)}, recall)


def _of_numbers(
    policy: Policy, outputs: Floats, features: Floats, shown: Floats
) -> dict[int, Match]:
    space, noise = policy.action_space, None
    if policy.sample:
        times = -(-_DRAWS // len(shown))
        outputs, features, shown = (np.tile(a, (times, 1)) for a in (outputs, features, shown))
        noise = random_noise(policy.output_space, np.random.default_rng(0), (len(shown),))
    errors = policy.actions_for(outputs, features, noise) - shown
    mean_errors, squares = np.abs(errors).mean(axis=0), (errors**2).mean(axis=0)
    variances, varies = shown.var(axis=0), np.ptp(shown, axis=0) > 0
    return {
        at: Match(
            mean_error=float(mean_errors[at]),
            explained_variance=float(1 - squares[at] / variances[at]) if varies[at] else None,
        )
        for at in space.numbers.tolist()
    }


def _perfect(space: ActionSpace) -> _Agreement:
    choice, number = Match(1.0), Match(None, 0.0, 1.0)
    whole = Match(1.0 if space.choices else None, *((0.0, 1.0) if len(space.numbers) else ()))
    return _Agreement(whole, {p.name: choice if p.choices else number for p in space.parts}, {})


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def _unseen(test: Demonstrations, training: Demonstrations) -> Flags:
    """Which test pairs are not training pairs too."""
    keys = list(_keys(test))
    seen = set(keys).intersection(_keys(training))
    return np.array([key not in seen for key in keys])


def _keys(pairs: Demonstrations) -> Iterator[bytes]:
    for start in range(0, len(pairs), _ROWS_AT_ONCE):
        block = slice(start, start + _ROWS_AT_ONCE)
        rows = np.column_stack([pairs.features[block], pairs.actions[block]]) + 0.0  # −0 + 0 is 0.
        if pairs.lists is None:
            yield from (row.tobytes() for row in rows)
        else:
            lists = pairs.lists[block]
            for row, listed in zip(rows, np.split(lists.rows + 0.0, lists.starts[1:]), strict=True):
                yield row.tobytes() + listed.tobytes()
