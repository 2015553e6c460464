"""A simulator whose action has every kind of part, and recordings driven by scripted events."""

from contextlib import ExitStack

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import shail
from shail_simulator.catalog import find_builders
from shail_simulator.server import start_server
from shail_viewer.canvas import Canvas
from shail_viewer.recorder import Recorder
from shail_viewer.recording_file import RecordingFile
from shail_viewer.teaching import Teaching
from shail_viewer.teaching_window import TeachingWindow

# isort: split
import pygame  # After the viewer, which silences its banner.


class Boat(gymnasium.Env):
    """It has no time limit, and its `echo` is the action that it last received."""

    action_space = spaces.Dict(
        [
            ("rudder", spaces.Box(-2, 2, (), np.float64)),
            ("throttle", spaces.Box(0, 10, (), np.int64)),
            ("gear", spaces.Discrete(3, start=5)),
            ("horn", spaces.Discrete(2)),
        ]
    )
    observation_space = spaces.Dict(
        [
            ("heading", spaces.Box(-np.inf, np.inf, (), np.float64)),
            ("echo", spaces.Box(-10, 10, (4,), np.float64)),
        ]
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.heading = self.np_random.normal()
        return {"heading": np.array(self.heading), "echo": np.zeros(4)}, {}

    def step(self, action):
        self.heading += 0.1 * action["rudder"] + self.np_random.normal(0, 0.3)
        echo = np.array([action[part] for part in self.action_space], float)
        return (
            {"heading": np.array(self.heading), "echo": echo},
            -abs(self.heading),
            False,
            False,
            {},
        )


@pytest.fixture(scope="module")
def boat_address():
    gymnasium.register("Boat-v0", Boat)
    running = start_server(find_builders(["gym:Boat-v0"], {}))
    yield running.address
    running.server.stop(0).wait()
    del gymnasium.registry["Boat-v0"]


@pytest.fixture(scope="module")
def boat(boat_address):
    with shail.connect("gym:Boat-v0", boat_address) as sim:
        yield sim


@pytest.fixture
def file(tmp_path):
    return tmp_path / "mine.csv"


@pytest.fixture
def written(monkeypatch):
    """All the words that are drawn."""
    found, text = [], Canvas.text

    def note(canvas, words, *place, **style):
        found.append(words)
        return text(canvas, words, *place, **style)

    monkeypatch.setattr(Canvas, "text", note)
    return found


class Scripted(TeachingWindow):
    """With no display."""

    @property
    def taken(self):
        return self.teaching.recorder.episode.actions

    def send(self, kind, **fields):
        self.handle(pygame.Event(kind, **fields))

    def hold(self, name):
        self.send(pygame.KEYDOWN, key=pygame.key.key_code(name))

    def tap(self, *names):
        for name in names:
            self.hold(name)
            self.send(pygame.KEYUP, key=pygame.key.key_code(name))
        self.draw(pygame.Surface((320, 200)))

    def tick(self, steps=1):
        for _ in range(steps):
            self.advance(1.001 / self.teaching.speed)
        return self.taken[-1]


@pytest.fixture
def start(file, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    pygame.display.init()
    with ExitStack() as streams:

        def begin(sim, append=False, force=False, **flags):
            recording = RecordingFile(file, sim, append, force)
            recorder = Recorder(sim, streams.enter_context(sim.play()), recording, seed=0)
            return Scripted(Teaching.of(recorder, **flags))

        yield begin
    pygame.display.quit()
