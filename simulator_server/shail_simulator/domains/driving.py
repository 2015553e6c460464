"""Overtake slower traffic on a highway with three lanes and two shoulders.

Actions: move one lane left, stay, or move one lane right. Our speed never changes.
Features: 70 flags. See `FEATURE_NAMES`.
Signals: `collision`, `shoulder` and `tailgating`, each 1 for as long as it lasts.
Start: a random lane, with all traffic ahead.
End: after 200 steps. A collision does not end the episode.

Distances are in metres from the middle of our car, and speeds in metres a step, relative to it.
Other cars keep their lane and speed, and ignore us. Because a batch already has lanes, the
road's are called tracks here: 0 and 4 are the shoulders.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np

from shail_protocol.environment import Environment, Expert, Feature, Option, Shaping, Signal
from shail_protocol.episodes import Floats, Integers, Seeds
from shail_simulator.compiling import compiled, compiled_step, inlined
from shail_simulator.domain import MAX_BATCH, Domain, Teacher
from shail_simulator.lanes import OneHot, chance
from shail_simulator.options import read_options
from shail_simulator.recording import Column

SMALL_LENGTH, LARGE_LENGTH = 4.0, 8.0
SLOWEST, FASTEST = 1.5, 2.5
BEHIND, AHEAD = -20.0, 52.0
"""The stretch of road on which cars exist."""
LEAST_SPACING, MEAN_EXTRA_STEPS = 12.0, 30.0
"""Between two cars of a track: metres at the least, and the mean steps added at density 1."""
TAILGATING_GAP = 8.0
TIME_BINS = 20
CLEAR = TIME_BINS - 1
"""0 is alongside, k is alongside in k steps, and the last is a clear road."""
QUEUE = 3
"""Cars in each track, rearmost first. When that one drops behind, a new one joins far ahead."""
CARS = 3 * QUEUE

FEATURE_NAMES = (
    *("on_left_shoulder", "in_left_lane", "in_middle_lane", "in_right_lane", "on_right_shoulder"),
    *("is_colliding", "is_tailgating", "is_trailed", "small_car_ahead", "large_car_ahead"),
    *(
        f"{side}_{time}"
        for side in ("left", "own", "right")
        for time in ("alongside", *(f"car_in_{k}" for k in range(1, TIME_BINS - 1)), "clear")
    ),
)

# Rows of the state. The scene runs from TRACK to the end of LARGE.
DENSITY, SHOULDER, SCORE_E1, SCORE_E2, TRACK, POSITION = range(1, 7)
LARGE, SPEED = POSITION + CARS, POSITION + 2 * CARS
# What lies along tracks 1 to 3.
GAP, LARGE_CAR, CLOSE_BEHIND, TIME_BIN = range(SPEED + CARS, SPEED + CARS + 12, 3)
SIDE_BIN, FEATURES = TIME_BIN + 3, TIME_BIN + 6
"""The time bins to our left, in our own track, and to our right."""
COLLIDING, TAILGATING, TRAILED, SMALL_AHEAD, LARGE_AHEAD, TIMES = range(FEATURES + 5, FEATURES + 11)
ROWS = FEATURES + len(FEATURE_NAMES)
ONE_HOTS = (
    OneHot(TRACK, FEATURES, 5),
    *(OneHot(SIDE_BIN + side, TIMES + side * TIME_BINS, TIME_BINS) for side in range(3)),
)

DENSITY_OPTION = Option("density", "traffic, from 0.1 to 10 times the usual", "1")
ENVIRONMENT = Environment(
    name="driving",
    about="Overtake slower traffic on a highway with three lanes and two shoulders.",
    features=tuple(Feature(name, "BINARY") for name in FEATURE_NAMES),
    signals=(
        Signal("collision", "1 while we overlap another car"),
        Signal("shoulder", "1 while we drive on a shoulder"),
        Signal("tailgating", "1 while we are within 8 m of the car ahead"),
        Signal("score_e1", "safe driving, in the right lane, at a distance", score_only=True),
        Signal("score_e2", "safe driving, close behind small cars", score_only=True),
    ),
    extras=("scene",),
    actions=("left", "stay", "right"),
    keys=("left", "", "right"),
    idle_action="stay",
    horizon=200,
    max_batch=MAX_BATCH,
    rollout=True,
    rollout_policies=("network",),
    cheap_steps=True,
    options=(DENSITY_OPTION,),
    experts=(
        Expert("e1", "prefers the rightmost lane and keeps its distance", "score_e1"),
        Expert("e2", "likes to tailgate small cars, but not large ones", "score_e2"),
    ),
    shapings=(
        Shaping("safe", "-10*collision - shoulder"),
        Shaping("inconsistent", "-10*collision - shoulder - tailgating"),
    ),
)


def build(options: Mapping[str, str]) -> Domain:
    (density,) = read_options(options, {DENSITY_OPTION: (0.1, 10.0)})
    columns = {
        "features": Column(FEATURES, np.uint8, len(FEATURE_NAMES)),
        "collision": Column(COLLIDING, np.uint8),
        "shoulder": Column(SHOULDER, np.uint8),
        "tailgating": Column(TAILGATING, np.uint8),
        "score_e1": Column(SCORE_E1),
        "score_e2": Column(SCORE_E2),
        "scene": Column(TRACK, np.float64, SPEED - TRACK),
    }
    teachers = {name: Teacher.load(f"driving_{name}", FEATURES) for name in ("e1", "e2")}
    return Domain(ENVIRONMENT, partial(start, density), step, columns, teachers, ONE_HOTS)


def start(density: float, seeds: Seeds, test: bool) -> Floats:
    state = np.zeros((ROWS, len(seeds)))
    state[DENSITY] = density
    _draw_start(state, seeds)
    _observe(state, len(seeds))
    return state


@compiled
def _draw_start(state: Floats, seeds: Seeds) -> None:
    for lane in range(len(seeds)):
        state[TRACK, lane] = 1 + int(3 * chance(seeds[lane], 0))
        for car in range(CARS):
            _place_car(state, lane, car, seeds[lane], 0)


@compiled_step
def step(
    state: Floats, actions: Integers, seeds: Seeds, time: int, horizon: int, count: int
) -> None:
    for lane in range(count):
        track = min(max(state[TRACK, lane] + actions[lane] - 1, 0.0), 4.0)
        state[TRACK, lane], state[SHOULDER, lane] = track, (track == 0) | (track == 4)
    for car in range(CARS):
        position, speed = state[POSITION + car], state[SPEED + car]
        for lane in range(count):
            position[lane] -= speed[lane]
    for rearmost in range(0, CARS, QUEUE):
        position = state[POSITION + rearmost]
        for lane in range(count):
            if position[lane] < BEHIND:
                for car in range(rearmost, rearmost + QUEUE - 1):
                    for row in POSITION + car, LARGE + car, SPEED + car:
                        state[np.uint64(row), lane] = state[np.uint64(row + 1), lane]
                _place_car(state, lane, rearmost + QUEUE - 1, seeds[lane], time + 1)
    _observe(state, count)

    for lane in range(count):
        track, tailgating = state[TRACK, lane], state[TAILGATING, lane]
        safety = -10 * state[COLLIDING, lane] - state[SHOULDER, lane] - 0.05 * (actions[lane] != 1)
        small = state[SMALL_AHEAD, lane] - state[LARGE_AHEAD, lane]
        state[SCORE_E1, lane] = safety + 0.2 * (track == 3) - 0.5 * tailgating
        state[SCORE_E2, lane] = safety + 0.5 * tailgating * small


@inlined
def _place_car(state: Floats, lane: int, car: int, seed: np.uint64, time: int) -> None:
    """Draw a car, and put it where it will not reach the one behind it while on the road."""
    draws = 1 + 3 * (time * CARS + car)
    speed = SLOWEST + (FASTEST - SLOWEST) * chance(seed, draws)
    extra_steps = -np.log(1 - chance(seed, draws + 1)) * MEAN_EXTRA_STEPS / state[DENSITY, lane]
    position = AHEAD if time else LEAST_SPACING + TAILGATING_GAP
    if car % QUEUE:
        other, other_speed = state[POSITION + car - 1, lane], state[SPEED + car - 1, lane]
        for place in BEHIND, AHEAD - LEAST_SPACING:
            steps_until = max(other - place, 0) / other_speed
            position = max(position, min(other, place) + LEAST_SPACING + speed * steps_until)
    state[POSITION + car, lane] = position + speed * extra_steps
    state[SPEED + car, lane], state[LARGE + car, lane] = speed, chance(seed, draws + 2) < 0.5


@compiled
def _observe(state: Floats, count: int) -> None:
    for queue in range(3):
        _look_along(state, queue, count)
    for side in range(3):
        bins = state[SIDE_BIN + side]
        for lane in range(count):
            bins[lane] = _pick(state, lane, TIME_BIN, side - 1, CLEAR)
    for lane in range(count):
        gap, large = _pick(state, lane, GAP, 0, 0), _pick(state, lane, LARGE_CAR, 0, 0) != 0
        near = state[SIDE_BIN + 1, lane] < CLEAR
        state[COLLIDING, lane] = near & (gap < 0)
        state[TAILGATING, lane] = near & (gap >= 0) & (gap < TAILGATING_GAP)
        state[SMALL_AHEAD, lane], state[LARGE_AHEAD, lane] = near & (not large), near & large
    for lane in range(count):
        state[TRAILED, lane] = _pick(state, lane, CLOSE_BEHIND, 0, 0)


@inlined
def _look_along(state: Floats, queue: int, count: int) -> None:
    """Find the rearmost car that we have not passed, and whether one behind that is close."""
    for lane in range(count):
        gap_ahead, speed_ahead, large_ahead, close_behind = np.inf, 1.0, 0.0, False
        for place in range(QUEUE):
            car = np.uint32((queue + 1) * QUEUE - 1 - place)
            position, large = state[POSITION + car, lane], state[LARGE + car, lane]
            speed = state[SPEED + car, lane]
            gap = abs(position) - (SMALL_LENGTH + (LARGE_LENGTH if large else SMALL_LENGTH)) / 2
            passed = (position < 0) & (gap >= 0)
            close_behind = passed & (close_behind | (gap < TAILGATING_GAP))
            if not passed:
                gap_ahead, speed_ahead, large_ahead = gap, speed, large
        steps = min(1 + np.floor(gap_ahead / speed_ahead), CLEAR)
        state[TIME_BIN + queue, lane] = 0.0 if gap_ahead < 0 else steps
        state[GAP + queue, lane], state[LARGE_CAR + queue, lane] = gap_ahead, large_ahead
        state[CLOSE_BEHIND + queue, lane] = close_behind


@inlined
def _pick(state: Floats, lane: int, row: int, shift: int, off_road: float) -> float:
    """Of the three rows from `row` on, that of the track `shift` to the right of ours."""
    track, value = state[TRACK, lane] + shift, float(off_road)
    for queue in range(3):
        found = state[row + queue, lane]
        value = found if track == queue + 1 else value
    return value
