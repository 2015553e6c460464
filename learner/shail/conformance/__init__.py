"""Does a simulator keep the protocol? `docs/protocol.md` lists the checks."""

from collections.abc import Callable, Mapping
from functools import partial

from shail.conformance import refusals, repeatability, replies, speed
from shail.conformance.findings import Checked, Finding, run_check
from shail.conformance.trial import Trial
from shail.simulation.launch import Launch
from shail.simulation.simulator import Simulator
from shail_protocol import REPLY_SECONDS
from shail_protocol.errors import ShailError

__all__ = ["Checked", "Finding", "check"]


def check(
    address: str,
    environment: str | None = None,
    *,
    options: Mapping[str, str] | None = None,
    seed: int = 0,
    timeout: float = REPLY_SECONDS,
    stage: Callable[[str], object] = lambda text: None,
) -> list[Checked]:
    """Check the named environment at HOST:PORT, or all of them. `stage` hears what is under way.

    A simulator that gives no usable description has nothing to check, and raises a ShailError.
    """
    if not address.strip():
        raise ShailError("The address is empty. Give the simulator's HOST:PORT.")
    with Launch([], address, timeout) as launch:
        names = [environment] if environment else [e.name for e in launch.client.describe()]
        if not names:
            raise ShailError(
                f"The simulator at {address} describes no environment. "
                "List them all when DescribeRequest.environment is empty."
            )
        return [_check(Trial(Simulator(launch, name, options), seed), stage) for name in names]


def _check(trial: Trial, stage: Callable[[str], object]) -> Checked:
    checked = Checked(trial.environment.name)
    checks: dict[str, Callable[[Trial], str]] = {
        "description": replies.description,
        "replies": replies.replies,
        "features": replies.features,
        "signals": replies.signals,
        "episode ends": replies.episode_ends,
        "experts": replies.experts,
        "seeds": repeatability.seeds,
        "resets": repeatability.resets,
        "streams": repeatability.streams,
        "Rollout": repeatability.rollout,
        "speed": partial(speed.measure, into=checked.steps_per_second),
        # Last, because these may bring a frail simulator down.
        "bad actions": refusals.bad_actions,
        "bad requests": refusals.bad_requests,
    }
    for name, function in checks.items():
        stage(f"checking {checked.name}: {name}")
        checked.findings.append(finding := run_check(name, partial(function, trial)))
        if name == "replies" and finding.status == "failed":
            checked.findings.append(Finding("the rest", "skipped", "Mend the replies first."))
            break
    return checked
