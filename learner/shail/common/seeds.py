"""Independent randomness for each purpose, all from the user's one seed."""

from zlib import crc32

import numpy as np

from shail_protocol.episodes import Seeds
from shail_protocol.errors import ShailError


def generator(seed: int, purpose: str) -> np.random.Generator:
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise ShailError(f"The seed is {seed!r}. Give a whole number from 0 to 2**63 - 1.")
    return np.random.default_rng([crc32(purpose.encode()), seed])


class Series:
    """The seeds of one run of episodes, laid out as `Episodes.seeds` in the protocol says."""

    def __init__(self, seed: int, purpose: str) -> None:
        self._next = int(generator(seed, purpose).integers(2**32 - 1)) << 32

    def take(self, count: int) -> Seeds:
        first, self._next = self._next, self._next + int(count)
        return np.arange(count, dtype=np.uint64) + np.uint64(first)
