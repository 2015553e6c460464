"""What a check finds.

A check is a function. It returns a few words on what it saw, or raises: a `ShailError` if the
simulator could spoil a training, and else one of the exceptions here.
"""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from shail_protocol.errors import ShailError


class Doubt(Exception):
    """Training works, but the author should know."""


class Skip(Exception):
    """The check does not apply."""


class Finding(Struct, frozen=True):
    check: str
    status: Literal["ok", "warning", "failed", "skipped"]
    detail: str


class Checked(Struct):
    """The findings on one environment."""

    name: str
    findings: list[Finding] = []
    steps_per_second: dict[str, float] = {}
    """For `Play`, and for `Rollout` where it is offered."""

    @property
    def passed(self) -> bool:
        return all(finding.status != "failed" for finding in self.findings)


def run_check(name: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(name, "ok", check())
    except Skip as reason:
        return Finding(name, "skipped", str(reason))
    except Doubt as doubt:
        return Finding(name, "warning", str(doubt))
    except ShailError as error:
        return Finding(name, "failed", str(error))
