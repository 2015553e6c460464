"""The compiled loop that plays whole episodes of any domain, and the arrays that it works in."""

from functools import cache
from typing import Any, NamedTuple, cast

import numpy as np
from numba import types

from shail_protocol.episodes import TERMINATED, TRUNCATED, Floats, Integers, Seeds
from shail_simulator.choosing import choose_by_draw, choose_greedily, compute_logits
from shail_simulator.compiling import aligned, compiled, inlined
from shail_simulator.lanes import ENDED, Step, raise_flags
from shail_simulator.recording import RECORD_TYPE, Record, record_state

LANE_GROUP = 32
"""The lanes that one turn of a vectorised loop may take."""
_CACHED_NUMBERS = 2**15
"""Lanes that step together hold about this many numbers, so that they stay in the CPU's cache."""


class Job(NamedTuple):
    first_states: Floats  # (rows, episodes)
    seeds: Seeds
    weights: Floats  # (policies, actions, inputs + 1)
    players: Integers
    first_input: int
    """The row of the state at which the policies' inputs start."""
    one_hots: Integers
    """The domain's, with a row for each `OneHot`."""
    one_hot_inputs: Integers
    """Those that are among the inputs."""
    sample: bool
    horizon: int


class Block(NamedTuple):
    """The episodes that step together. The last axis of each array is the lanes."""

    state: Floats
    weights: Floats
    logits: Floats
    sums: Floats
    best: Floats
    actions: Integers
    episodes: Integers
    seeds: Seeds


def roll_out(step: Step, job: Job, record: Record) -> None:
    """Play the job's episodes to their ends, and fill in the record."""
    job = job._replace(  # The kernel is entered directly, so nothing else checks these.
        first_states=np.ascontiguousarray(job.first_states, np.float64),
        seeds=np.ascontiguousarray(job.seeds, np.uint64),
        weights=np.ascontiguousarray(job.weights, np.float64),
        players=np.ascontiguousarray(job.players, np.int64),
    )
    _kernel()(_pointer_to(step), job, _new_block(job, len(record.sums)), record)


def _new_block(job: Job, sums: int) -> Block:
    (rows, episodes), (policies, actions, inputs) = job.first_states.shape, job.weights.shape
    numbers = rows + actions * inputs * (policies > 1)
    lanes = LANE_GROUP * min(max(_CACHED_NUMBERS // numbers // LANE_GROUP, 2), 7)
    lanes = min(lanes, episodes + -episodes % 8)  # Each row stays a whole number of cache lines.
    best, *whole_numbers = aligned(4, lanes)
    return Block(
        state=aligned(rows, lanes),
        weights=aligned(actions, inputs, lanes if policies > 1 else 1),
        logits=aligned(actions, lanes),
        sums=aligned(sums, lanes),
        best=best,
        actions=whole_numbers[0].view(np.int64),
        episodes=whole_numbers[1].view(np.int64),
        seeds=whole_numbers[2].view(np.uint64),
    )


def _play_blocks(step: Step, job: Job, block: Block, record: Record) -> None:
    state, logits, actions, seeds = block.state, block.logits, block.actions, block.seeds
    row, one_hots = job.first_input, job.one_hot_inputs
    for first in range(0, len(job.seeds), len(seeds)):
        count = min(len(seeds), len(job.seeds) - first)
        shared = _fill(block, job, first, count)
        for time in range(job.horizon + 1):
            if time:
                compute_logits(state, row, one_hots, block.weights, shared, count, logits)
                choose_greedily(logits, count, block.best, actions)
                if job.sample:
                    choose_by_draw(logits, count, block.best, seeds, time - 1, actions)
                step(state, actions, seeds, time - 1, job.horizon, count)
            if record.actions.size:
                raise_flags(state, job.one_hots, count)
            record_state(record, state, actions, block.episodes, block.sums, time, count)
            count = _retire(block, record, shared, time, time == job.horizon, count)
            if count == 0:
                break


@inlined
def _fill(block: Block, job: Job, first: int, count: int) -> bool:
    """Put episodes in the lanes. If they share one policy, only lane 0 gets its weights."""
    shared = True
    for lane in range(count):
        block.episodes[lane], block.seeds[lane] = first + lane, job.seeds[first + lane]
        shared &= job.players[first + lane] == job.players[first]
        for row in range(len(block.state)):
            block.state[row, lane] = job.first_states[row, first + lane]
    for action in range(job.weights.shape[1]):
        for index in range(job.weights.shape[2]):
            for lane in range(1 if shared else count):
                player = job.players[first + lane]
                block.weights[action, index, lane] = job.weights[player, action, index]
    return shared


@inlined
def _retire(block: Block, record: Record, shared: bool, time: int, late: bool, count: int) -> int:
    """Close the episodes that are over, move others into their lanes, and give the new count."""
    state, any_over = block.state, late
    for lane in range(count):
        any_over |= state[ENDED, lane] != 0
    if not any_over:
        return count
    for lane in range(count - 1, -1, -1):
        if late or state[ENDED, lane]:
            episode, count = block.episodes[lane], count - 1
            record.lengths[episode] = time
            record.endings[episode] = TERMINATED if state[ENDED, lane] else TRUNCATED
            for index in range(len(record.sums)):
                record.sums[index, episode] = block.sums[index, lane]
            if lane < count:
                block.episodes[lane], block.seeds[lane] = block.episodes[count], block.seeds[count]
                _copy_lane(state, count, lane)
                _copy_lane(block.sums, count, lane)
                for action in range(0 if shared else len(block.weights)):
                    _copy_lane(block.weights[action], count, lane)
    return count


@inlined
def _copy_lane(array: Floats, source: int, target: int) -> None:
    for row in range(len(array)):
        array[row, target] = array[row, source]


_ROW, _TABLE, _CUBE = types.f8[::1], types.f8[:, ::1], types.f8[:, :, ::1]
_NUMBER, _INTEGERS, _SEEDS = types.i8, types.i8[::1], types.u8[::1]
_GROUPS = types.i8[:, ::1]
_STEP = types.void(_TABLE, _INTEGERS, _SEEDS, _NUMBER, _NUMBER, _NUMBER)


@cache
def _kernel() -> Any:
    """`_play_blocks`, compiled once for all domains, without Numba's slow matching of types.

    Numba's cache cannot hold a function that takes another, unless a signature declares that
    argument as a pointer to a function.
    """
    job = _TABLE, _SEEDS, _CUBE, _INTEGERS, _NUMBER, _GROUPS, _GROUPS, types.b1, _NUMBER
    block = _TABLE, _CUBE, _TABLE, _TABLE, _ROW, _INTEGERS, _INTEGERS, _SEEDS
    tuples = types.NamedTuple(job, Job), types.NamedTuple(block, Block), RECORD_TYPE
    signature = types.FunctionType(_STEP), *tuples
    return cast(Any, compiled(_play_blocks, signature)).get_overload(signature)


@cache
def _pointer_to(step: Any) -> Any:
    return types.CompileResultWAP(step.get_compile_result(_STEP))
