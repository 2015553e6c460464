"""Send a real server malformed requests, and count the statuses that it answers with.

Each request is a good one with a few fields replaced, or its bytes cut, changed or made up.
"""

import argparse
from collections import Counter
from contextlib import suppress
from typing import Any

import grpc
import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shail.simulation.launch import Launch
from shail_protocol import messages
from shail_protocol import simulator_pb2 as pb
from shail_protocol.arrays import pack
from shail_protocol.channels import Access
from shail_protocol.environment import Environment
from shail_protocol.episodes import Episodes, LinearPolicies

EXPECTED = {"OK", "INVALID_ARGUMENT", "NOT_FOUND", "FAILED_PRECONDITION", "RESOURCE_EXHAUSTED"}
COUNT = 3

sizes = st.integers(0, 4) | st.integers(0, 2**32 - 1)
numbers = st.lists(st.integers(-2, 30), max_size=4) | st.lists(st.floats(), max_size=4)
arrays = numbers.map(lambda values: pack(np.array(values))) | st.builds(
    pb.Array, dtype=st.integers(0, 8), shape=st.lists(sizes, max_size=10), data=st.binary()
)
values = st.text() | st.floats().map(str) | st.integers().map(str) | st.just("é" * 5000)


def spoil(data: st.DataObject, request: pb.RolloutRequest, environment: Environment) -> None:
    """Replace one field."""
    known = [*environment.signal_names, *environment.extras, "features", "legal", "advice", "e1"]
    names = values | st.sampled_from([*known, *(option.name for option in environment.options)])
    episodes, policies = request.episodes, request.policies
    scaled = st.floats().map(lambda scale: pack(np.full(shape_of(environment), scale)))
    choices: list[tuple[Any, str, st.SearchStrategy[Any]]] = [
        (episodes, "environment", names),
        (episodes, "expert", names),
        (episodes, "split", st.integers(-1, 3)),
        (episodes, "horizon", sizes),
        (episodes, "columns", st.lists(names, max_size=4)),
        (episodes, "options", st.dictionaries(names, values, max_size=2)),
        (episodes, "seeds", arrays),
        (episodes.seeds, "data", st.binary(min_size=8 * COUNT, max_size=8 * COUNT)),
        (policies, "weights", arrays | scaled),
        (policies, "players", arrays),
        (policies, "sample", st.booleans()),
        (request, "totals", st.booleans()),
    ]
    message, field, strategy = choices[data.draw(st.integers(0, len(choices) - 1))]
    message.ClearField(field)
    message.MergeFrom(type(message)(**{field: data.draw(strategy)}))


def shape_of(environment: Environment) -> tuple[int, int, int]:
    return 1, len(environment.actions), len(environment.features) + 1


def draw_call(data: st.DataObject, environment: Environment) -> tuple[str, list[bytes]]:
    episodes = Episodes(environment.name, np.arange(COUNT, dtype=np.uint64), ("features",))
    policies = LinearPolicies(np.zeros(shape_of(environment)), np.zeros(COUNT, np.int64))
    rollout = pb.RolloutRequest(
        episodes=messages.write_episodes(episodes), policies=messages.write_policies(policies)
    )
    for _ in range(data.draw(st.integers(0, 3))):
        spoil(data, rollout, environment)
    asked = rollout.episodes
    step = pb.PlayRequest(actions=data.draw(arrays))
    plays = st.sampled_from([pb.PlayRequest(reset=asked), step, pb.PlayRequest()])
    calls: dict[str, list[Any]] = {
        "Rollout": [rollout],
        "Play": [pb.PlayRequest(reset=asked), *data.draw(st.lists(plays, max_size=3))],
        "Describe": [pb.DescribeRequest(environment=asked.environment, options=asked.options)],
    }
    method = data.draw(st.sampled_from(list(calls)))
    *sent, last = (message.SerializeToString() for message in calls[method])
    if data.draw(st.integers(0, 3)) == 3:
        start = data.draw(st.integers(0, min(len(last), 200)))
        last = last[:start] + data.draw(st.binary()) + last[start + data.draw(sizes) :]
    return method, [*sent[data.draw(st.integers(0, 1)) :], last]


def send_malformed(address: str, requests: int) -> Counter[str]:
    """Some come out well-formed, so this makes twice as many calls. A wrong status fails it."""
    statuses: Counter[str] = Counter()
    with Launch([], address) as launch, Access().open_channel(address) as channel:
        environments = launch.client.describe()

        @settings(
            max_examples=2 * requests,
            derandomize=True,
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        )
        @given(st.data())
        def one_call(data: st.DataObject) -> None:
            method, sent = draw_call(data, data.draw(st.sampled_from(environments)))
            call: Any = channel.stream_stream(f"/shail.v1.Simulator/{method}")
            replies = call(iter(sent), timeout=60)
            with suppress(grpc.RpcError):
                list(replies)
            assert replies.code().name in EXPECTED, replies.details()
            statuses[replies.code().name] += 1

        one_call()
        assert launch.client.describe() == environments
    return statuses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000)
    with Launch([]) as launch:
        statuses = send_malformed(launch.client.address, parser.parse_args().requests)
    print(f"{statuses.total():,} calls, {statuses.total() - statuses['OK']:,} refused")
    for status, count in statuses.most_common():
        print(f"{count:8,} {status}")


if __name__ == "__main__":
    main()
