"""Lines 8 to 15 of Algorithm 2: episodes through `Play`, each learning by OLPOMDP as it goes.

A lane is one episode of a batch. Lanes share round trips and nothing else, so what happens in one
does not depend on which others run beside it.
"""

from collections.abc import Callable, Sequence
from itertools import count

import numpy as np
from scipy import sparse

from shail.policies.feature_maps import with_constant
from shail.problem import Problem
from shail.rewards.reward import Steps
from shail_protocol.acting import draw
from shail_protocol.episodes import RUNNING, TERMINATED, Floats, Integers, Rollouts, Seeds
from shail_protocol.play_stream import PlayStream

type Inputs = Callable[[Floats, Integers], Floats]
"""From the features of the lanes that still run, and their numbers, to φ(s) for each."""


class Lanes:
    """`each` lanes for every problem. The problems share a simulator, a shaping and a `repeat`."""

    def __init__(self, stream: PlayStream, problems: Sequence[Problem], each: int) -> None:
        first = problems[0]
        self._stream, self._problems, self._first = stream, problems, first
        self._columns = *first.simulator.environment.observed, *first.shaping.columns
        self._owners = np.repeat(np.arange(len(problems)), each)
        self._inputs = _inputs_of([problem for problem in problems for _ in range(each)])

    def play(self, weights: Floats, seeds: Seeds, rate: float = 0, discount: float = 0) -> Floats:
        """One episode in each lane, and its total shaping reward.

        `weights`, (lanes, inputs, actions), learn in place unless the rate is 0.
        """
        simulator, done = self._first.simulator, 0
        totals = np.zeros(len(seeds))
        while done < len(seeds):
            size = min(simulator.batch_size(self._columns), len(seeds) - done)
            size, _ = self._first.budget.affordable(size, simulator.environment.horizon)
            self._play_batch(np.arange(done, done + size), weights, seeds, totals, rate, discount)
            done += size
        return totals

    def _play_batch(
        self,
        running: Integers,
        weights: Floats,
        seeds: Seeds,
        totals: Floats,
        rate: float,
        discount: float,
    ) -> None:
        """Plays the lanes in `running` to their ends, and adds their rewards to `totals`."""
        from shail.solvers.paper.updates import act, reinforce  # Numba is slow to import.

        first, environment = self._first, self._first.simulator.environment
        last_actions = np.zeros(len(seeds), np.int64)
        everything = np.ones((len(running), len(environment.actions)), bool)
        episodes = first.simulator.episodes(seeds[running], self._columns)

        traces = np.zeros(weights.shape)  # 8
        state = self._stream.reset(episodes).columns  # 9
        for time in count():  # 10
            inputs = self._inputs(state["features"], running)  # 11
            # A copy, since Numba would compile `act` again for a read-only array.
            legal = np.array(
                first.acting.allowed(state["features"], state.get("legal", everything))
            )
            draws, may_hold = draw(seeds[running], time), time % first.acting.repeat > 0
            act(weights, traces, last_actions, running, inputs, legal, draws, may_hold)  # 12, 14
            actions = last_actions[running]
            first.budget.require(len(running))
            after, endings = self._stream.step(actions)
            self._count_steps(running)

            times, ended = np.full(len(running), time), endings == TERMINATED
            steps = Steps(environment, state, after, actions, running, times, ended)
            rewards = first.shaping.of_steps(steps)  # 13
            totals[running] += rewards
            if rate:
                reinforce(weights, traces, running, rate * rewards, discount)  # 15

            state, going = after, endings == RUNNING
            if time + 1 == episodes.horizon:
                first.simulator.require_ended(Rollouts(times + 1, endings, {}))
            if not going.all():
                running, state = running[going], {name: after[name][going] for name in after}
                if not len(running):
                    return

    def _count_steps(self, running: Integers) -> None:
        counts = np.bincount(self._owners[running]).tolist()
        for problem, steps in zip(self._problems, counts, strict=False):
            problem.budget.spend(steps)


def _inputs_of(lanes: Sequence[Problem]) -> Inputs:
    """Each problem has a basis of its own. Linear ones are applied in one sparse product."""
    expand = lanes[0].acting.encoding.expand
    if not lanes[0].basis.is_plain:
        return lambda features, running: np.concatenate(
            [
                lanes[lane].basis(row[None])
                for lane, row in zip(running, expand(features), strict=True)
            ]
        )
    mixing = sparse.block_diag([sparse.csr_array(lane.basis.mixing.T) for lane in lanes], "csr")
    mixing.eliminate_zeros()
    encoded = np.zeros((len(lanes), lanes[0].start.shape[1]))

    def inputs(features: Floats, running: Integers) -> Floats:
        encoded[running] = with_constant(expand(features))
        return np.asarray((mixing @ encoded.ravel()).reshape(encoded.shape)[running])

    return inputs
