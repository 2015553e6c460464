"""How closely a policy, acting as it will be deployed, matches the teacher's actions."""

from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from shail.data.demonstrations import Demonstrations
from shail.policies.policy import Policy
from shail.runs.results import Result
from shail_protocol.episodes import Flags

_ROWS_AT_ONCE = 10_000


def agreement(
    policy: Policy | None, training: Demonstrations, test: Demonstrations | None
) -> Result:
    """With no policy, that of the expert, which matches the pairs that it made."""
    unseen = _unseen(test, training) if test else np.zeros(0, bool)
    result = Result(test_pairs=int(unseen.sum()), test_pairs_left_out=int((~unseen).sum()))
    if policy is None:
        result.train_accuracy = 1.0 if training.expert else None
        result.test_accuracy = 1.0 if test and test.expert and unseen.any() else None
        return result
    result.train_accuracy, result.recall = _match(policy, training)
    if test and unseen.any():
        result.test_accuracy, result.recall = _match(policy, test[unseen])
    return result


def _unseen(test: Demonstrations, training: Demonstrations) -> Flags:
    """Which test pairs are not training pairs too."""
    keys = list(_keys(test))
    seen = set(keys).intersection(_keys(training))
    return np.array([key not in seen for key in keys])


def _keys(pairs: Demonstrations) -> Iterator[bytes]:
    for start in range(0, len(pairs), _ROWS_AT_ONCE):
        block = slice(start, start + _ROWS_AT_ONCE)
        rows = np.column_stack([pairs.features[block], pairs.actions[block]]) + 0.0  # −0 + 0 is 0.
        yield from (row.tobytes() for row in rows)


def _match(policy: Policy, pairs: Demonstrations) -> tuple[float, dict[str, float]]:
    """The accuracy; and for each action shown, how often the policy takes it where it was shown."""
    logits, shown = policy.logits(pairs.features, pairs.legal), pairs.actions - policy.first_action
    right = logits.argmax(axis=1) == shown
    hits = softmax(logits, axis=1)[np.arange(len(pairs)), shown] if policy.sample else right
    counts, totals = np.bincount(shown), np.bincount(shown, hits)
    recall = {policy.actions[a]: float(totals[a] / counts[a]) for a in np.flatnonzero(counts)}
    return float(hits.mean()), recall
