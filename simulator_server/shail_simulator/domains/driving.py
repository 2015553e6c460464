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
from shail_simulator.domain import MAX_BATCH, Column, Domain, Teacher, read_options
from shail_simulator.kernels import chance, compiled

SMALL_LENGTH, LARGE_LENGTH = 4.0, 8.0
SLOWEST, FASTEST = 1.5, 2.5
BEHIND, AHEAD = -20.0, 52.0
"""The stretch of road on which cars exist."""
LEAST_SPACING, MEAN_EXTRA_STEPS = 12.0, 30.0
"""Between two cars of a track: metres at the least, and the mean steps added at density 1."""
TAILGATING_GAP = 8.0
TIME_BINS = 20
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
LARGE, SPEED, FEATURES = POSITION + CARS, POSITION + 2 * CARS, POSITION + 3 * CARS
COLLIDING, TAILGATING, TRAILED, SMALL_AHEAD, LARGE_AHEAD, TIMES = range(FEATURES + 5, FEATURES + 11)
ROWS = FEATURES + len(FEATURE_NAMES)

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
    return Domain(ENVIRONMENT, partial(start, density), step, columns, teachers)


@compiled
def start(density: float, seeds: Seeds, test: bool) -> Floats:
    state = np.zeros((ROWS, len(seeds)))
    state[DENSITY] = density
    for lane, seed in enumerate(seeds):
        state[TRACK, lane] = 1 + int(3 * chance(seed, 0))
        for car in range(CARS):
            _place_car(state, lane, car, seed, 0)
        _observe(state, lane)
    state[SHOULDER : SCORE_E2 + 1] = 0
    return state


@compiled
def step(
    state: Floats, actions: Integers, seeds: Seeds, time: int, horizon: int, count: int
) -> None:
    for car in range(CARS):
        position, speed = state[POSITION + car], state[SPEED + car]
        for lane in range(count):
            position[lane] -= speed[lane]
    for row in range(FEATURES, ROWS):
        state[row, :count] = 0

    for lane in range(count):
        for rearmost in range(0, CARS, QUEUE):
            if state[POSITION + rearmost, lane] < BEHIND:
                for car in range(rearmost, rearmost + QUEUE - 1):
                    for row in POSITION + car, LARGE + car, SPEED + car:
                        state[row, lane] = state[row + 1, lane]
                _place_car(state, lane, rearmost + QUEUE - 1, seeds[lane], time + 1)
        track = min(max(state[TRACK, lane] + actions[lane] - 1, 0), 4)
        state[TRACK, lane], state[SHOULDER, lane] = track, track == 0 or track == 4
        _observe(state, lane)

        tailgating = state[TAILGATING, lane]
        safety = -10 * state[COLLIDING, lane] - state[SHOULDER, lane] - 0.05 * (actions[lane] != 1)
        small = state[SMALL_AHEAD, lane] - state[LARGE_AHEAD, lane]
        state[SCORE_E1, lane] = safety + 0.2 * (track == 3) - 0.5 * tailgating
        state[SCORE_E2, lane] = safety + 0.5 * tailgating * small


@compiled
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
def _observe(state: Floats, lane: int) -> None:
    """Raise the features that hold. They all start at 0."""
    own_track = int(state[TRACK, lane])
    state[FEATURES + own_track, lane] = 1
    for side in range(3):
        track, time_bin = own_track + side - 1, TIME_BINS - 1
        cars = range((track - 1) * QUEUE, track * QUEUE) if 1 <= track <= 3 else range(0)
        for car in cars:
            position, large = state[POSITION + car, lane], state[LARGE + car, lane]
            gap = abs(position) - (SMALL_LENGTH + (LARGE_LENGTH if large else SMALL_LENGTH)) / 2
            if position < 0 <= gap:  # We have passed it.
                if side == 1 and gap < TAILGATING_GAP:
                    state[TRAILED, lane] = 1
                continue
            time_bin = 0 if gap < 0 else min(1 + int(gap / state[SPEED + car, lane]), time_bin)
            if side == 1 and time_bin < TIME_BINS - 1:
                state[COLLIDING, lane], state[TAILGATING, lane] = gap < 0, 0 <= gap < TAILGATING_GAP
                state[LARGE_AHEAD if large else SMALL_AHEAD, lane] = 1
            break
        state[TIMES + side * TIME_BINS + time_bin, lane] = 1
