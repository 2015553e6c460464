"""Balance a pole on a cart, with the physics and limits of Gymnasium's CartPole-v1.

Actions: push left or right.
Features: position, velocity, angle and angular velocity, rounded to float32 as in Gymnasium.
Signals: `balanced`, and `steps_lost`, so that a fall costs every step that it forfeits.
Start: each variable is uniform on ±0.05.
End: the pole tilts past 12 degrees, the cart passes ±2.4, or 500 steps have gone.
"""

from collections.abc import Mapping

import numpy as np

from shail_protocol.environment import Environment, Expert, Feature, Shaping, Signal
from shail_protocol.episodes import Floats, Integers, Seeds
from shail_simulator.domain import MAX_BATCH, Column, Domain, Teacher, read_options
from shail_simulator.kernels import ENDED, chance, compiled

GRAVITY, FORCE, SECONDS_A_STEP = 9.8, 10.0, 0.02
POLE_MASS, TOTAL_MASS, HALF_LENGTH = 0.1, 1.1, 0.5
X_LIMIT, THETA_LIMIT = 2.4, 12 * np.pi / 180
E1_HALF_WIDTH = 1.0
E2_GOAL, E2_HALF_WIDTH = -1.0, 0.25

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


@compiled
def start(seeds: Seeds, test: bool) -> Floats:
    state = np.zeros((ROWS, len(seeds)))
    for variable in range(4):
        for lane in range(len(seeds)):
            state[X + variable, lane] = 0.1 * chance(seeds[lane], variable) - 0.05
            state[FEATURES + variable, lane] = np.float32(state[X + variable, lane])
    return state


@compiled
def step(
    state: Floats, actions: Integers, seeds: Seeds, time: int, horizon: int, count: int
) -> None:
    # Each loop touches few rows. With more, the compiler gives up on vectorising it.
    x, x_dot, theta, theta_dot = state[X], state[X_DOT], state[THETA], state[THETA_DOT]
    for lane in range(count):
        sine, cosine = _sine_and_cosine(theta[lane])
        force = FORCE if actions[lane] else -FORCE
        push = (force + POLE_MASS * HALF_LENGTH * theta_dot[lane] ** 2 * sine) * (1 / TOTAL_MASS)
        inertia = HALF_LENGTH * (4 / 3 - POLE_MASS / TOTAL_MASS * cosine**2)
        theta_acceleration = (GRAVITY * sine - cosine * push) / inertia
        x_acceleration = push - POLE_MASS * HALF_LENGTH / TOTAL_MASS * theta_acceleration * cosine
        x[lane] += SECONDS_A_STEP * x_dot[lane]
        x_dot[lane] += SECONDS_A_STEP * x_acceleration
        theta[lane] += SECONDS_A_STEP * theta_dot[lane]
        theta_dot[lane] += SECONDS_A_STEP * theta_acceleration

    for variable in range(4):
        for lane in range(count):
            state[FEATURES + variable, lane] = np.float32(state[X + variable, lane])

    for lane in range(count):
        fell = (abs(x[lane]) > X_LIMIT) | (abs(theta[lane]) > THETA_LIMIT)
        state[ENDED, lane], state[BALANCED, lane] = fell, not fell
        state[STEPS_LOST, lane] = horizon - time if fell else 0

    for lane in range(count):
        lost = state[STEPS_LOST, lane]
        e1 = 1 if abs(x[lane]) <= E1_HALF_WIDTH else -1
        e2 = 2 if abs(x[lane] - E2_GOAL) <= E2_HALF_WIDTH else 1
        state[SCORE_E1, lane], state[SCORE_E2, lane] = -lost if lost else e1, -lost if lost else e2


@compiled
def _sine_and_cosine(angle: float) -> tuple[float, float]:
    """Taylor series, exact to float64 within the pole's limit. Unlike libm, they vectorise."""
    square, sine, cosine = angle * angle, 1.0, 1.0
    for order in range(10, 0, -2):
        sine = 1 - sine * square * (1 / (order * (order + 1)))
        cosine = 1 - cosine * square * (1 / (order * (order - 1)))
    return sine * angle, cosine
