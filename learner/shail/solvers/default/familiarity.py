"""Where the demonstrations say how hard the teacher would push.

Pairs that show only calm moments say nothing of what it would do far from them.
"""

from typing import Any, NamedTuple, Self

from shail.fitting.basis import standardisation
from shail_protocol.episodes import Floats

FAR = 4.0
"""A root mean square of the inputs, in standard deviations of the demonstrated ones."""


class Familiarity(NamedTuple):
    mean: Floats
    scale: Floats

    @classmethod
    def of(cls, shown: Floats) -> Self:
        return cls(*standardisation(shown))

    def __call__(self, inputs: Any) -> Any:
        """For each state, whether it is anything like those shown. For NumPy and JAX alike."""
        squares = ((inputs - self.mean) / self.scale) ** 2
        return squares.reshape(len(inputs), -1).mean(axis=1) < FAR**2
