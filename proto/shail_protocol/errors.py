"""The errors that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class ShailError(Exception):
    """Something that the user can mend. The message names the cause and the remedy."""


class UnknownNameError(ShailError):
    """A name that is not among the valid ones."""

    @classmethod
    def among(cls, kind: str, name: str, valid: Iterable[str]) -> UnknownNameError:
        names = list(valid)
        close = get_close_matches(name[:100].lower(), names, n=1)
        guess = f" Did you mean {close[0]!r}?" if close else ""
        choices = f"Choose from: {listing(names)}." if names else "There are none here."
        return cls(f"Unknown {kind} {name[:100]!r}.{guess} {choices}")


class LimitError(ShailError):
    """More than a stated limit allows."""


class UserCodeError(ShailError):
    """An exception in code that the user supplied."""


class SimulatorError(ShailError):
    """The simulator is out of reach, refused a call, or broke the protocol."""


class NoRolloutError(SimulatorError):
    """A rollout that the environment does not offer, or cannot finish. `Play` may still work."""


class OldSimulatorError(SimulatorError):
    """The simulator was written before the protocol had what a request needs."""


def listing(names: Iterable[str], most: int = 20) -> str:
    """The names with commas between them, and a count in place of a long tail."""
    names = list(names)
    tail = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + tail
