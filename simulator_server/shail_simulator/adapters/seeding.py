"""Seeds for other people's simulators, and for the global generators that they may draw from."""

import random

import numpy as np


def short_seed(seed: int) -> int:
    """A seed below 2³¹, which any generator takes. All 64 bits count towards it."""
    return int(np.random.SeedSequence(seed).generate_state(1)[0] >> 1)


def seed_global_generators(seed: int) -> None:
    """With other numbers than the simulator gets, or its own generators would draw the same."""
    random.seed(short_seed(seed + 2**64))
    np.random.seed(short_seed(seed + 2**65))  # noqa: NPY002


def global_generators() -> object:
    """A value that changes with every draw from `random` or `numpy.random`."""
    _, words, *rest = np.random.get_state()  # noqa: NPY002
    return random.getstate(), np.asarray(words).tobytes(), rest
