"""A world for simulators that hold something while they live: a thread, or a remote world."""

from collections.abc import Sequence

from shail_simulator.outside.single import Single, SingleWorld, discard


class UnpooledWorld(SingleWorld):
    """Each simulator plays one episode, and is closed as soon as that ends or is dropped."""

    def give_back(self, simulators: Sequence[Single]) -> None:
        discard(simulators)
