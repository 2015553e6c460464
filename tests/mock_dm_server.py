"""A dm_env_rpc server, which that package's compliance suite accepts.

A ball falls for four steps, and a paddle that moves by -1, 0 or 1 should be under it.
"""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import grpc
import numpy as np
from dm_env_rpc.v1 import dm_env_rpc_pb2 as dm
from dm_env_rpc.v1 import dm_env_rpc_pb2_grpc, spec_manager, tensor_spec_utils, tensor_utils
from google.rpc import code_pb2, status_pb2

OBSERVATIONS = [
    dm.TensorSpec(name="ball.place", dtype=dm.FLOAT, shape=[2]),
    dm.TensorSpec(name="paddle", dtype=dm.INT32),
    dm.TensorSpec(name="reward", dtype=dm.DOUBLE),
    dm.TensorSpec(name="caption", dtype=dm.STRING),
]


def action_spec(name="move", dtype=dm.INT8):
    spec = dm.TensorSpec(name=name, dtype=dtype)
    tensor_spec_utils.set_bounds(spec, *np.array([-1, 1], tensor_utils.data_type_to_np_type(dtype)))
    return spec


@contextmanager
def serving(servicer):
    servicer.server = server = grpc.server(ThreadPoolExecutor(16))
    dm_env_rpc_pb2_grpc.add_EnvironmentServicer_to_server(servicer, server)
    port = server.add_secure_port("127.0.0.1:0", grpc.local_server_credentials())
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(0).wait()


def require(condition, complaint):
    if not condition:
        raise ValueError(complaint)


def settings_of(request, *known):
    require(set(request.settings) <= set(known), f"Unknown settings: {list(request.settings)}")
    return {key: tensor_utils.unpack_tensor(value) for key, value in request.settings.items()}


class Catch(dm_env_rpc_pb2_grpc.EnvironmentServicer):
    """Worlds outlive connections, and there is room for `most_worlds` of them.

    With `shifting`, each world numbers its actions and observations in another way.
    """

    def __init__(self, most_worlds=100, actions=None, ending=dm.TERMINATED, shifting=False):
        self.worlds, self.most_worlds, self.names, self.ending = {}, most_worlds, count(), ending
        self.actions, self.shifts = actions or [action_spec()], count(0, int(shifting))

    def new_specs(self):
        shift = next(self.shifts)
        return dm.ActionObservationSpecs(
            actions=dict(enumerate(self.actions, 1 + shift)),
            observations={1 + (at + shift) % 4: spec for at, spec in enumerate(OBSERVATIONS)},
        )

    def Process(self, requests, context):
        agent = Agent(self)
        for request in requests:
            kind = request.WhichOneof("payload")
            try:
                yield dm.EnvironmentResponse(**{kind: getattr(agent, kind)(getattr(request, kind))})
            except (KeyError, TypeError, ValueError) as error:
                status = status_pb2.Status(code=code_pb2.INVALID_ARGUMENT, message=str(error))
                yield dm.EnvironmentResponse(error=status)


class Agent:
    def __init__(self, host):
        self.host, self.world, self.height, self.rng = host, None, 0, random.Random()

    def create_world(self, request):
        require(len(self.host.worlds) < self.host.most_worlds, "No room for another world.")
        name = f"world_{next(self.host.names)}"
        self.host.worlds[name] = {"height": 4} | settings_of(request, "height")
        return dm.CreateWorldResponse(world_name=name)

    def destroy_world(self, request):
        require(self.host.worlds[request.world_name] is not self.world, "Leave it first.")
        del self.host.worlds[request.world_name]
        return dm.DestroyWorldResponse()

    def reset_world(self, request):
        require(request.world_name in self.host.worlds, "No such world.")
        self.height = 0
        return dm.ResetWorldResponse()

    def join_world(self, request):
        require(not self.world, "Already joined.")
        settings_of(request)
        self.world = self.host.worlds[request.world_name]
        self.specs = self.host.new_specs()
        return dm.JoinWorldResponse(specs=self.specs)

    def leave_world(self, request):
        self.world, self.height = None, 0
        return dm.LeaveWorldResponse()

    def reset(self, request):
        require(self.world, "Not joined.")
        if (seed := settings_of(request, "seed").get("seed")) is not None:
            self.rng.seed(int(seed))
        self.height = 0
        return dm.ResetResponse(specs=self.specs)

    def step(self, request):
        require(self.world, "Not joined.")
        for uid in request.requested_observations:
            require(uid in self.specs.observations, f"No observation {uid}.")
        if not self.height:
            self.height, self.ball, self.paddle = self.world["height"], self.rng.randint(-3, 3), 0
        else:
            self.host.sent = spec_manager.SpecManager(self.specs.actions).unpack(request.actions)
            move = self.host.sent.get("move", 0)
            require(-1 <= move <= 1, "Move by -1, 0 or 1.")
            self.height, self.paddle = self.height - 1, self.paddle + int(move)
        values = {
            "ball.place": np.float32([self.ball, self.height]),
            "paddle": np.int32(self.paddle),
            "reward": 0.0 if self.height else -float(abs(self.ball - self.paddle)),
            "caption": "falling",
        }
        return dm.StepResponse(
            state=dm.RUNNING if self.height else self.host.ending,
            observations={
                uid: tensor_utils.pack_tensor(values[self.specs.observations[uid].name])
                for uid in request.requested_observations
            },
        )
