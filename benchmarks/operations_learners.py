"""Train in many processes at once against one server, and compare each with the same run alone."""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

from processes import SHAIL
from shail.simulation.launch import Launch
from shail_protocol.channels import Access

ENVIRONMENTS = "driving", "cartpole"


def start_learner(address: str, seed: int, folder: Path) -> subprocess.Popen[bytes]:
    """Every third learner has a feature map, and so goes through `Play`."""
    task = ["cartpole", "--features", "poly2"] if seed % 3 == 2 else [ENVIRONMENTS[seed % 3]]
    flags = ["--seed", str(seed), "--simulator", address, "-o", str(folder / str(seed))]
    flags += ["--max-steps", "30000", "--eval-episodes", "20"]
    command = [*SHAIL, "train", *task, *flags]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def outcome(run: Path) -> tuple[bytes, int]:
    steps = json.loads((run / "summary.json").read_text())["simulator_steps"]
    return (run / "policy.json").read_bytes(), steps


def slowest_health_check(channel: grpc.Channel, learners: list[subprocess.Popen[bytes]]) -> float:
    slowest, health = 0.0, cast(Any, HealthStub(channel))
    while any(learner.poll() is None for learner in learners):
        started = time.monotonic()
        health.Check(HealthCheckRequest(), timeout=30)
        slowest = max(slowest, time.monotonic() - started)
        time.sleep(0.2)
    return slowest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learners", type=int, default=32)
    seeds = range(parser.parse_args().learners)
    with TemporaryDirectory() as scratch, Launch(ENVIRONMENTS) as launch:
        address, together, alone = launch.client.address, Path(scratch, "a"), Path(scratch, "b")
        started = time.monotonic()
        learners = [start_learner(address, seed, together) for seed in seeds]
        with Access().open_channel(address) as channel:
            slowest = slowest_health_check(channel, learners)
        print(f"{len(seeds)} learners at once took {time.monotonic() - started:.1f} s")
        print(f"The slowest health check meanwhile took {1000 * slowest:.0f} ms")
        codes = [learner.wait() for learner in learners]
        codes += [start_learner(address, seed, alone).wait() for seed in seeds]
        if any(codes):
            sys.exit("A learner failed.")
        same = sum(outcome(together / str(seed)) == outcome(alone / str(seed)) for seed in seeds)
    print(f"{same} of {len(seeds)} have the policy and the step count that they get alone")
    sys.exit(same != len(seeds))


if __name__ == "__main__":
    main()
