"""Balance a pole on a cart, with the physics and limits of Gymnasium's CartPole-v1.

Actions: push left or right.
Features: position, velocity, angle and angular velocity, rounded to float32 as in Gymnasium.
Signals: `balanced`, and `steps_lost`, so that a fall costs every step that it forfeits.
Start: each variable is uniform on ±0.05.
End: the pole tilts past 12 degrees, the cart passes ±2.4, or 500 steps have gone.
"""

from collections.abc import Mapping
from math import factorial

import numpy as np

from shail_protocol.environment import Environment, Expert, Feature, Shaping, Signal
from shail_protocol.episodes import Floats, Integers, Seeds
from shail_simulator.compiling import compiled, compiled_step
from shail_simulator.domain import MAX_BATCH, Domain, Teacher
from shail_simulator.lanes import ENDED, chance, polynomial
from shail_simulator.options import read_options
from shail_simulator.recording import Column

GRAVITY, FORCE, SECONDS_A_STEP = 9.8, 10.0, 0.02
POLE_MASS, TOTAL_MASS, HALF_LENGTH = 0.1, 1.1, 0.5
X_LIMIT, THETA_LIMIT = 2.4, 12 * np.pi / 180
E1_HALF_WIDTH = 1.0
E2_GOAL, E2_HALF_WIDTH = -1.0, 0.25

# Taylor series in theta², of sin(theta) / theta and cos(theta): exact to float64 up to the limit.
SINE = tuple((-1) ** k / factorial(2 * k + 1) for k in range(5, -1, -1))
COSINE = tuple((-1) ** k / factorial(2 * k) for k in range(5, -1, -1))

# Rows of the state.
X, X_DOT, THETA, THETA_DOT, BALANCED, STEPS_LOST, SCORE_E1, SCORE_E2, FEATURES = range(1, 10)
ROWS = FEATURES + 4

ENVIRONMENT = Environment(
    name="cartpole",
    about="Balance a pole on a cart.",
    features=(
        Feature("x", low=-2 * X_LIMIT, high=2 * X_LIMIT),
        Feature("x_dot"),
        Feature("theta", low=-2 * THETA_LIMIT, high=2 * THETA_LIMIT),
        Feature("theta_dot"),
    ),
    signals=(
        Signal("balanced", "1 while the pole is up and the cart on its track"),
        Signal("steps_lost", "on a fall, the steps left in the episode, that one included"),
        Signal("score_e1", "+1 balanced with x in [-1, 1], else -1", score_only=True),
        Signal("score_e2", "+2 balanced near x = -1, +1 elsewhere, else -1", score_only=True),
    ),
    actions=("left", "right"),
    keys=("left", "right"),
    horizon=500,
    max_batch=MAX_BATCH,
    rollout=True,
    rollout_policies=("network",),
    cheap_steps=True,
    experts=(
        Expert("e1", "balances near the middle", "score_e1"),
        Expert("e2", "moves to x = -1 and balances there", "score_e2"),
    ),
    shapings=(Shaping("balance", "balanced - steps_lost"),),
)


def build(options: Mapping[str, str]) -> Domain:
    read_options(options, {})
    columns = {
        "features": Column(FEATURES, np.float32, 4),
        "balanced": Column(BALANCED, np.uint8),
        "steps_lost": Column(STEPS_LOST, np.int32),
        "score_e1": Column(SCORE_E1, np.int32),
        "score_e2": Column(SCORE_E2, np.int32),
    }
    teachers = {name: Teacher.load(f"cartpole_{name}", FEATURES) for name in ("e1", "e2")}
    return Domain(ENVIRONMENT, start, step, columns, teachers)


def start(seeds: Seeds, test: bool) -> Floats:
    state = np.zeros((ROWS, len(seeds)))
    _draw_start(state, seeds)
    return state


@compiled
def _draw_start(state: Floats, seeds: Seeds) -> None:
    for variable in range(4):
        for lane in range(len(seeds)):
            state[X + variable, lane] = 0.1 * chance(seeds[lane], variable) - 0.05
            state[FEATURES + variable, lane] = np.float32(state[X + variable, lane])


@compiled_step
def step(
    state: Floats, actions: Integers, seeds: Seeds, time: int, horizon: int, count: int
) -> None:
    # Each loop writes few rows and has no branch. Otherwise the compiler does not vectorise it.
    for lane in range(count):
        x, x_dot = state[X, lane], state[X_DOT, lane]
        theta, theta_dot = state[THETA, lane], state[THETA_DOT, lane]
        sine, cosine = theta * polynomial(SINE, theta**2), polynomial(COSINE, theta**2)
        force = FORCE if actions[lane] else -FORCE
        push = (force + POLE_MASS * HALF_LENGTH * theta_dot**2 * sine) * (1 / TOTAL_MASS)
        inertia = HALF_LENGTH * (4 / 3 - POLE_MASS / TOTAL_MASS * cosine**2)
        theta_acceleration = (GRAVITY * sine - cosine * push) / inertia
        x_acceleration = push - POLE_MASS * HALF_LENGTH / TOTAL_MASS * theta_acceleration * cosine
        state[X, lane] = x + SECONDS_A_STEP * x_dot
        state[X_DOT, lane] = x_dot + SECONDS_A_STEP * x_acceleration
        state[THETA, lane] = theta + SECONDS_A_STEP * theta_dot
        state[THETA_DOT, lane] = theta_dot + SECONDS_A_STEP * theta_acceleration

    for variable in range(4):
        for lane in range(count):
            state[FEATURES + variable, lane] = np.float32(state[X + variable, lane])

    steps_left = float(horizon - time)
    for lane in range(count):
        x, theta = state[X, lane], state[THETA, lane]
        fell = (abs(x) > X_LIMIT) | (abs(theta) > THETA_LIMIT)
        e1 = 1.0 if abs(x) <= E1_HALF_WIDTH else -1.0
        e2 = 2.0 if abs(x - E2_GOAL) <= E2_HALF_WIDTH else 1.0
        state[ENDED, lane], state[BALANCED, lane] = fell, not fell
        state[STEPS_LOST, lane] = steps_left if fell else 0.0
        state[SCORE_E1, lane] = -steps_left if fell else e1
        state[SCORE_E2, lane] = -steps_left if fell else e2
