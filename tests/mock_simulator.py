"""A simulator with only `Describe` and `Play`, written from the .proto, that can be given a fault.

Its task is a walk on a line, which should stay near 0. Two actions push, and one stays, which is
illegal on ice.
"""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Thread

import grpc
import numpy as np
from grpc import StatusCode

from shail_protocol import simulator_pb2 as pb
from shail_protocol.simulator_pb2_grpc import SimulatorServicer, add_SimulatorServicer_to_server

LEFT, STAY, RIGHT = range(3)
HORIZON = 8
DTYPES = {pb.FLOAT64: "<f8", pb.INT32: "<i4", pb.UINT64: "<u8", pb.UINT8: "u1"}


@contextmanager
def serving(servicer):
    """Gives the address. The servicer gets its `server`, so that it can play dead."""
    servicer.server = server = grpc.server(ThreadPoolExecutor(8))
    add_SimulatorServicer_to_server(servicer, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(0).wait()


def array(values, dtype=pb.FLOAT64):
    values = np.array(values, DTYPES[dtype])
    return pb.Array(dtype=dtype, shape=values.shape, data=values.tobytes())


def numbers(message):
    return np.frombuffer(message.data, DTYPES[message.dtype]).tolist()


class Walker:
    def __init__(self, rng):
        self.rng, self.x, self.far = rng, rng.uniform(-3, 3), 0.0
        self.on_ice = rng.random() < 0.3

    def step(self, action):
        self.x += action - STAY + self.rng.uniform(-0.3, 0.3)
        self.far, self.on_ice = abs(self.x), self.rng.random() < 0.3

    def read(self, column):
        staying = abs(self.x) < 0.5 and not self.on_ice
        return {
            "features": [self.x, self.x > 0, self.on_ice],
            "legal": [1, not self.on_ice, 1],
            "advice": STAY if staying else LEFT if self.x > 0 else RIGHT,
            "far": self.far,
        }[column]


class Call:
    """The state of one stream."""

    def __init__(self):
        self.walkers, self.time = [], 0


class Walk(SimulatorServicer):
    def __init__(self, fault="", max_batch=16, seconds_a_step=0):
        self.fault, self.max_batch, self.seconds_a_step = fault, max_batch, seconds_a_step
        self.steps, self.drift, self.unseeded = 0, 0.0, random.Random(0)

    def Describe(self, request, context):
        walk = pb.Environment(
            name="walk",
            features=[
                pb.Feature(name="x", low=-0.1 if self.fault == "bounds" else -20, high=20),
                pb.Feature(name="is_right", kind="BINARY"),
                pb.Feature(name="ground", kind="CATEGORICAL", categories=["grass", "ice"]),
            ],
            signals=[pb.Signal(name="x" if self.fault == "name twice" else "far")],
            actions=["left", "stay", "right"],
            horizon=0 if self.fault == "no horizon" else HORIZON,
            max_batch=self.max_batch,
            legal=True,
            experts=[pb.Expert(name="homing")],
            shapings=[
                pb.Shaping(name="near", expression="-fear" if self.fault == "typo" else "-far")
            ],
            rollout=self.fault == "no rollout",
        )
        return pb.DescribeReply(
            protocol_version=2 if self.fault == "version" else 1,
            environments=[] if self.fault == "nothing hosted" else [walk],
        )

    def Rollout(self, request, context):
        context.abort(StatusCode.UNIMPLEMENTED, "There is no Rollout.")

    def Play(self, requests, context):
        call = Call()
        for request in requests:
            if request.HasField("reset"):
                self._reset(call, request.reset, context)
            else:
                self._step(call, self._read_actions(request.actions, context), context)
            if self.fault == "hangs up" and call.time == 2:
                return
            while self.fault == "freezes" and call.time == 2 and context.is_active():
                time.sleep(0.01)
            yield self._reply(call)

    def _reset(self, call, request, context):
        seeds = numbers(request.seeds)
        if request.environment != "walk" and self.fault != "any name":
            context.abort(StatusCode.NOT_FOUND, "Ask for walk.")
        if set(request.columns) - {"features", "legal", "advice", "far"}:
            context.abort(StatusCode.NOT_FOUND, "No such column.")
        if len(seeds) > self.max_batch:
            context.abort(StatusCode.RESOURCE_EXHAUSTED, "Too many seeds.")
        if self.fault == "no test split" and request.split == pb.TEST:
            context.abort(StatusCode.INTERNAL, "Nothing is held back.")
        was_running, shared = bool(call.walkers), random.Random(seeds[0])
        call.request, call.time = request, 0
        call.walkers = [Walker(self._generator(seed, shared)) for seed in seeds]
        if self.fault == "stale" and was_running:
            call.walkers[0].x += 1
        if self.fault == "global state":
            self.drift = seeds[0] % 7 / 10 if len(seeds) == 1 else 0

    def _generator(self, seed, shared):
        return {
            "ignores seeds": self.unseeded,
            "one generator": shared,
            "seed as float": random.Random(float(seed)),
            "seed as 32 bits": random.Random(seed % 2**32),
        }.get(self.fault) or random.Random(seed)

    def _read_actions(self, message, context):
        return numbers(message)

    def _step(self, call, actions, context):
        if not call.walkers:
            context.abort(StatusCode.FAILED_PRECONDITION, "Reset first.")
        wrong_count = len(actions) != len(call.walkers) and self.fault != "any count"
        if wrong_count or (set(actions) - {0, 1, 2} and self.fault != "any action"):
            if self.fault == "crashes":
                Thread(target=self.server.stop, args=(0,)).start()
                time.sleep(0.1)
            code = StatusCode.UNKNOWN if self.fault == "wrong code" else StatusCode.INVALID_ARGUMENT
            context.abort(code, "Send 0, 1 or 2 for each episode.")
        for walker, action in zip(call.walkers, actions, strict=False):
            if walker.on_ice and action == STAY:
                context.abort(StatusCode.INVALID_ARGUMENT, "Nobody can stay on ice.")
            walker.step(action + self.drift)
            time.sleep(self.seconds_a_step)
        call.time, self.steps = call.time + 1, self.steps + len(actions)

    def _reply(self, call):
        fault, horizon = self.fault, call.request.horizon or HORIZON
        horizon = {
            "late end": horizon + 1,
            "early end": max(horizon - 1, 1),
            "0 is endless": call.request.horizon or 99,
        }.get(fault, horizon)
        ending = pb.TERMINATED if fault == "cut as terminated" else pb.TRUNCATED
        over = call.time == horizon or fault == "over at once"
        columns = {
            name: np.array([w.read(name) for w in call.walkers], float)
            for name in call.request.columns
        }
        if call.time == (0 if fault == "signal at reset" else 2):
            self._spoil(columns)
        dtypes = {"advice": pb.INT32, "legal": pb.UINT8}
        reply = pb.PlayReply(
            columns={k: array(rows, dtypes.get(k, pb.FLOAT64)) for k, rows in columns.items()},
            endings=array([ending if over else pb.RUNNING] * len(call.walkers), pb.UINT8),
        )
        if call.time == 2:
            self._garble(reply)
        if over:
            call.walkers = []
        return reply

    def _spoil(self, columns):
        name, place, value = {
            "nan": ("features", np.s_[:, 0], np.nan),
            "infinite signal": ("far", np.s_[:], np.inf),
            "signal at reset": ("far", np.s_[:], 1),
            "not binary": ("features", np.s_[:, 1], 0.5),
            "unknown category": ("features", np.s_[:, 2], 7),
            "nothing legal": ("legal", np.s_[:], 0),
            "wrong mask": ("legal", np.s_[:], [0, 1, 0]),
        }.get(self.fault, (None, None, None))
        if name in columns:
            columns[name][place] = value
        if self.fault == "illegal advice" and "advice" in columns and "legal" in columns:
            columns["legal"][np.arange(len(columns["legal"])), columns["advice"].astype(int)] = 0
        if self.fault == "short row" and "features" in columns:
            columns["features"] = columns["features"][:, :2]
        if self.fault == "short mask" and "legal" in columns:
            columns["legal"] = columns["legal"][:, :2]
        if self.fault == "missing column":
            columns.pop("far", None)

    def _garble(self, reply):
        rows = reply.endings.shape[0]
        match self.fault:
            case "no dtype":
                reply.columns["features"].dtype = pb.DTYPE_UNSPECIFIED
            case "wrong dtype":
                reply.columns["features"].dtype = pb.FLOAT32
            case "extra row":
                reply.endings.CopyFrom(array([0] * (rows + 1), pb.UINT8))
            case "float endings":
                reply.endings.CopyFrom(array([0] * rows))
            case "unknown ending":
                reply.endings.CopyFrom(array([3] * rows, pb.UINT8))


class Haul(Walk):
    """The same walk, with an action of three parts: its choice, a nudge and a load."""

    def Describe(self, request, context):
        reply = super().Describe(request, context)
        [walk], reply.revision = reply.environments, 1
        walk.action_parts.add(name="way", choices=walk.actions)
        walk.action_parts.add(name="nudge", kind="REAL", low=-0.5, high=0.5)
        walk.action_parts.add(name="load", kind="WHOLE", low=0)
        walk.ClearField("actions")
        return reply

    def _read_actions(self, message, context):
        rows = np.reshape(numbers(message), message.shape)
        _, nudge, load = rows.T[:3]
        faults = {
            "any width": rows.shape[1] != 3,
            "any nudge": (abs(nudge[np.isfinite(nudge)]) > 0.5).any(),
            "nan nudge": not np.isfinite(nudge).all(),
            "any load": (load < 0).any(),
            "half a load": (load % 1).any(),
        }
        if any(found for fault, found in faults.items() if fault != self.fault):
            context.abort(StatusCode.INVALID_ARGUMENT, "Send a way, a nudge and a load.")
        return rows[:, 0].tolist()

    def _reply(self, call):
        reply = super()._reply(call)
        if "advice" in reply.columns and self.fault != "flat advice":
            nudge = 0.6 if self.fault == "wild advice" else 0.1
            rows = [[way, nudge, 2] for way in numbers(reply.columns["advice"])]
            reply.columns["advice"].CopyFrom(array(rows))
        return reply
