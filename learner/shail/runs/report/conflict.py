"""Whether the floor is binding: do shaping and demonstrations pull against each other?

A log-likelihood at the floor does not show it. Where a policy gets every pair right, scaling its
weights moves L anywhere below 0 and changes no action. So we look at shaping values too.
"""

from math import hypot, sqrt
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from shail.common.blocks import by_blocks
from shail.data.demonstrations import episode_starts
from shail.policies.feature_maps import with_constant
from shail.runs.record import RunRecord
from shail.runs.results import Result

SPENT = 0.9
"""The share of the slack past which a policy counts as being at the floor."""
CLEAR_LEAD = 0.5
"""In standard deviations of an episode's shaping reward."""
_MOST_ROWS, _MOST_FEATURES = 4000, 300


class Conflict(NamedTuple):
    verdict: Literal[
        "unshaped", "below", "unjudged", "teacher_penalised", "slack_spent", "no_gain", "none"
    ]
    teacher_value: float | None = None
    """The teacher's shaping value: an expert's own, or else an estimate from the pairs."""

    @property
    def binding(self) -> bool:
        return self.verdict in ("teacher_penalised", "slack_spent")


def weigh_conflict(run: RunRecord) -> Conflict:
    summary = run.summary
    policy, il, expert = (summary.results[who] for who in ("policy", "il", "expert"))
    if not run.settings.is_shaped:
        return Conflict("unshaped")
    if not summary.feasible:
        return Conflict("below")
    if policy.shaping_value is None:
        return Conflict("unjudged")

    teacher = expert
    if not run.demonstrations.expert or expert.shaping_value is None:
        teacher = _result_of_pairs(run)  # A file's teacher may be unlike the simulator's expert.
    if _clearly_above(policy, teacher):
        return Conflict("teacher_penalised", teacher.shaping_value)
    room = (summary.log_likelihood - summary.floor) / (run.settings.slack * summary.pairs)
    gained = _clearly_above(policy, il)
    if gained and room <= 1 - SPENT and policy.train_accuracy != 1:
        return Conflict("slack_spent", teacher.shaping_value)
    # If some episodes earn less than others, there may have been more to gain.
    return Conflict(
        "no_gain" if policy.shaping_ci and not gained else "none", teacher.shaping_value
    )


def _clearly_above(policy: Result, other: Result) -> bool:
    """By more than chance, and by enough to notice from one episode to the next."""
    if policy.shaping_value is None or other.shaping_value is None:
        return False
    chance = hypot(policy.shaping_ci or 0, other.shaping_ci or 0)
    deviation = (policy.shaping_ci or 0) * sqrt(policy.episodes) / 1.96
    least = max(chance, CLEAR_LEAD * deviation, 0.01 * abs(other.shaping_value), 1e-9)
    return policy.shaping_value - other.shaping_value > least


def _result_of_pairs(run: RunRecord) -> Result:
    """The teacher's result, as if its episodes were as long and varied as the policy's."""
    policy = run.summary.results["policy"]
    length, rate = policy.episode_length or 1, _reward_per_pair(run)
    episodes = len(run.demonstrations) / length
    return replace(
        policy,
        shaping_value=None if rate is None else round(rate * length, 6),
        shaping_ci=(policy.shaping_ci or 0) * sqrt(policy.episodes / episodes),
    )


def _reward_per_pair(run: RunRecord) -> float | None:
    """The mean shaping reward of the demonstrated steps, where their features tell it.

    Demonstrations hold no signals. But if, all through the replays, the reward is a linear
    function of the features that a step led to, that function gives it for the pairs too.
    """
    demos, encoding = run.demonstrations, run.policy.encoding
    reached = ~episode_starts(demos.episodes)
    if not (run.replays and reached.any() and 0 < len(encoding.names) <= _MOST_FEATURES):
        return None
    replays = run.replays.values()
    states = [
        r.rollouts.columns["features"][r.rollouts.rows_before[:_MOST_ROWS] + 1] for r in replays
    ]
    inputs = with_constant(encoding.expand(np.vstack(states).astype(float)))
    rewards = np.concatenate([replay.rewards["shaping"][:_MOST_ROWS] for replay in replays])
    weights = np.linalg.lstsq(inputs.T @ inputs, inputs.T @ rewards, rcond=1e-10)[0]
    explained = np.var(inputs @ weights - rewards) < 0.01 * np.var(rewards)
    if len(inputs) < 3 * len(weights) or not explained:
        return None
    earned = by_blocks(
        lambda rows: with_constant(encoding.expand(rows)) @ weights, demos.features, len(weights)
    )
    return float(earned[reached].mean())
