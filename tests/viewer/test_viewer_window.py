"""The real window, on a private X server, driven by key presses and the mouse."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import ImageGrab

import shail
from shail_viewer.canvas import PAGE


@pytest.fixture(scope="module")
def display():
    if missing := [tool for tool in ("Xvfb", "xdotool") if not shutil.which(tool)]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"Install {', '.join(missing)}.")
    command = shlex.split("Xvfb -displayfd 1 -screen 0 1280x800x24 -nolisten tcp -noreset")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


def wait_until(holds):
    deadline = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Window:
    def __init__(self, display, process):
        self.display, self.process = display, process
        wait_until(lambda: (self.pixels() == PAGE).all(axis=-1).any())
        self.id = self.do("getwindowfocus").strip()
        self.do(f"windowmove {self.id} 0 0")

    def do(self, words):
        environment = os.environ | {"DISPLAY": self.display}
        command = ["xdotool", *words.split()]
        return subprocess.check_output(command, env=environment, text=True, timeout=30)

    def pixels(self):
        return np.asarray(ImageGrab.grab(xdisplay=self.display))

    def finish(self):
        self.do("key Escape")
        output = self.process.communicate(timeout=30)[0]
        assert self.process.returncode == 0
        return output


@contextmanager
def opened(display, folder, *arguments):
    command = [sys.executable, "-m", "shail_cli", *map(str, arguments)]
    environment = os.environ | {"DISPLAY": display, "SDL_VIDEODRIVER": "x11"}
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield Window(display, process)
        finally:
            process.kill()


def test_a_replay_is_resized_stepped_and_scrubbed(display, driving_run, tmp_path):
    driving_run.save(tmp_path / "run")
    with opened(display, tmp_path, "view", "run", "--size", "800x500", "--json") as window:
        first = window.pixels()
        wait_until(lambda: (window.pixels() != first).any())
        window.do(f"windowsize {window.id} 1200 750")
        wait_until(lambda: (window.pixels()[745, 1195] == PAGE).all())
        window.do("key n n space")
        # At this size the timeline runs from x = 115 to 1180, so 647 is its middle.
        window.do("mousemove 200 675 mousedown 1 mousemove 647 400 mouseup 1 mousemove 900 675")
        window.do("key Right Right Right Left")
        state = json.loads(window.finish())
    assert (state["episode"], state["step"]) == (3, 102)


def test_a_recording_ends_with_a_command_that_trains(display, address, driving, cli, tmp_path):
    arguments = "record", "driving", "-o", "my drive.csv", "--turns", "--horizon", 6
    with opened(display, tmp_path, *arguments, "--simulator", address) as window:
        window.do("key Left BackSpace space Left space Right space space")
        wait_until((tmp_path / "my drive.csv").exists)
        window.do("key Return Right space")
        command = shlex.split(window.finish().splitlines()[-1])
    demos = shail.load_demonstrations(tmp_path / "my drive.csv", driving)
    assert demos.actions.tolist() == [1, 0, 1, 2, 1, 1, 2, 1]
    flags = "--policy linear --updates-per-step 0 --max-steps 2000 --json"
    summary = json.loads(cli(*command[1:], *flags.split()).stdout)
    assert (summary["pairs"], summary["feasible"]) == (8, True)


def test_a_hangup_keeps_what_the_mouse_and_keys_recorded(display, boat_address, boat, tmp_path):
    arguments = "record", "gym:Boat-v0", "-o", "boat.csv", "--turns", "--simulator", boat_address
    with opened(display, tmp_path, *arguments) as window:
        window.do("key Right space Return mousemove 400 300 mousedown 1 mousemove 5 5 mouseup 1")
        window.do("key Return")
        window.do(f"windowsize {window.id} 1200 750")
        wait_until(lambda: (window.pixels()[745, 1195] == PAGE).all())  # So it has had the keys.
        window.process.send_signal(signal.SIGHUP)
        assert window.process.wait(30) == 130
    demos = shail.load_demonstrations(tmp_path / "boat.csv", boat)
    assert demos.actions.tolist() == [[0.2, 0, 5, 1], [-2, 10, 5, 1]]
