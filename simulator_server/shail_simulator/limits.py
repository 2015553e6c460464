"""How much a server lets its clients ask for. Each field is a flag of `shail serve`."""

from dataclasses import dataclass
from math import inf

from shail_protocol.errors import LimitError


@dataclass(frozen=True)
class Limits:
    max_message_bytes: int = 4 * 2**20
    max_batch: int = 65_536
    max_call_steps: int = 100_000_000
    max_streams: int = 128
    max_idle_seconds: float = 600

    def require(self, limit: str, found: int, what: str) -> None:
        if found > getattr(self, limit):
            raise self.exceeded(limit, f"The request has {found} {what}")

    def exceeded(self, limit: str, cause: str) -> LimitError:
        flag = "--" + limit.replace("_", "-")
        return LimitError(
            f"{cause}, and the limit is {getattr(self, limit):.15g}. "
            f"Raise it with `shail serve {flag}`."
        )


PRIVATE_LIMITS = Limits(max_idle_seconds=inf)
"""For a learner's own simulator, which ends with it anyway: a person may pause for any time."""
