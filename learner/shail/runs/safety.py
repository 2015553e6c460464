"""What means hide: how often each penalised signal occurs, and the worst episode."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from shail.common.statistics import upper_bound
from shail.data.demonstrations import Demonstrations
from shail.rewards.reward import Reward, Steps
from shail.runs.results import Risk, Worst
from shail_protocol.environment import Environment
from shail_protocol.episodes import Columns, Floats
from shail_protocol.errors import ShailError

_PROBED_PAIRS = 200


def penalised_signals(
    shaping: Reward, environment: Environment, pairs: Demonstrations
) -> dict[str, bool]:
    """The signals that can lower the reward and never raise it, as they go from 0 to above it.

    With each comes whether going below 0 is penalised too, as in `-abs(error)`. A reward may be
    any function, so this tries it out on demonstrated steps.
    """
    pairs = pairs[:: -(-len(pairs) // _PROBED_PAIRS)]
    signals = [name for name in environment.signal_names if name in shaping.columns]
    actions, zeros = pairs.codes(environment.action_space), np.zeros(len(pairs), np.int64)
    state: Columns = {"features": pairs.features}
    if pairs.candidates is not None and pairs.legal is not None:
        state |= {"candidates": pairs.candidates, "legal": pairs.legal}

    def rewards(others: float, **own: float) -> Floats:
        before = state | dict.fromkeys(signals, zeros + others)
        after = before | {name: zeros + amount for name, amount in own.items()}
        return shaping.of_steps(Steps(environment, before, after, actions, zeros, zeros, zeros > 0))

    def is_penalised(name: str, sign: int) -> bool:
        changes = [np.zeros(1)]
        for others in 0.0, 1.0:  # One signal may count only together with another.
            with suppress(ShailError):  # Made-up amounts may be outside a function's domain.
                without = rewards(others, **{name: 0})
                for amount in 1, 1e6:  # It may count only beyond a threshold.
                    changes.append(rewards(others, **{name: sign * amount}) - without)
        return bool(np.concat(changes).min() < 0 and np.concat(changes).max() <= 0)

    return {name: is_penalised(name, -1) for name in signals if is_penalised(name, 1)}


@dataclass
class Extreme:
    """The first episode with the highest amount so far, and how many had any."""

    episodes: int = 0
    occurrences: int = 0
    highest: float = -np.inf
    episode: int = 0

    def add(self, amounts: Floats) -> None:
        if amounts.max() > self.highest:
            self.highest = float(amounts.max())
            self.episode = self.episodes + int(amounts.argmax()) + 1
        self.episodes += len(amounts)
        self.occurrences += int(np.count_nonzero(amounts > 0))

    @property
    def risk(self) -> Risk:
        return Risk(
            self.occurrences / self.episodes,
            upper_bound(self.occurrences, self.episodes),
            Worst(self.episode, self.highest) if self.occurrences else None,
        )
