"""One cart-pole behind dm_env_rpc, stepped through its `Connection` without the dm_env adaptor."""

import math
import random
from collections.abc import Iterator
from typing import Any

import grpc
import numpy as np
from dm_env_rpc.v1 import connection, dm_env_rpc_pb2_grpc, tensor_utils
from dm_env_rpc.v1 import dm_env_rpc_pb2 as dm

from peers.common import HORIZON, SLOPES, rate, report
from peers.remote import advance, serving

PUSH, FEATURES, REWARD = 1, 1, 2


class CartPole:
    """A world that is already made and joined. The step after an episode's end starts another."""

    def Process(self, requests: Iterator[Any], context: object) -> Iterator[Any]:
        time, over = 0, True
        for request in requests:
            if over:
                state, time, over = tuple(random.uniform(-0.05, 0.05) for _ in range(4)), 0, False
            else:
                action = int(tensor_utils.unpack_tensor(request.step.actions[PUSH]))
                state, fallen = advance(state, 20.0 * action - 10, math)
                time, over = time + 1, fallen or time + 1 == HORIZON
            observations = {
                FEATURES: tensor_utils.pack_tensor(np.array(state, np.float32)),
                REWARD: tensor_utils.pack_tensor(1.0),
            }
            ending = dm.TERMINATED if over else dm.RUNNING
            yield dm.EnvironmentResponse(
                step=dm.StepResponse(state=ending, observations=observations)
            )


def add_service(server: grpc.Server) -> None:
    dm_env_rpc_pb2_grpc.add_EnvironmentServicer_to_server(CartPole(), server)


def main() -> None:
    with serving(add_service) as channel, connection.Connection(channel) as world:

        def play() -> int:
            action = 0
            for _ in range(HORIZON + 1):
                request = dm.StepRequest(
                    actions={PUSH: tensor_utils.pack_tensor(action)},
                    requested_observations=[FEATURES, REWARD],
                )
                seen = world.send(request).observations
                action = int(tensor_utils.unpack_tensor(seen[FEATURES]) @ SLOPES > 0)
            return HORIZON

        report(rate=rate(play), setup="plain Python physics")


if __name__ == "__main__":
    main()
