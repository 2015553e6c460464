"""The viewer's time for a frame, the memory of saving a film, and the time to write the report.

python benchmarks/viewer.py [--frames 600] [--long 5000]
"""

import argparse
import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import shail
from processes import cost_of
from shail.runs.replays import Replay
from shail.runs.report import render_report
from shail_protocol.episodes import Rollouts
from shail_viewer.playback import Playback
from shail_viewer.players import players_of
from shail_viewer.watching import Watching

# isort: split
import pygame


def time_frames(run: shail.Run, size: tuple[int, int], frames: int) -> None:
    """With a display, each frame also goes to a real window."""
    app, seconds = Watching(Playback(players_of(run))), []
    surface = pygame.display.set_mode(size)
    for _ in range(frames):
        started = time.perf_counter()
        app.advance(1 / 60)
        app.draw(surface)
        pygame.display.flip()
        seconds.append(time.perf_counter() - started)
    median, slow = 1000 * np.percentile(seconds, [50, 99])
    where = f"{size[0]}x{size[1]} on {pygame.display.get_driver()}"
    print(f"{run.summary.env}, {where}: {median:.1f} ms a frame, 99th percentile {slow:.1f} ms")


def stretched(run: shail.Run, steps: int) -> shail.Run:
    """The run with each player's first episode looped to this length."""
    replays = {}
    for who, replay in run.replays.items():
        old = replay.rollouts
        assert old.actions is not None
        rows = np.arange(steps + 1) % old.lengths[0]
        columns = {name: column[rows] for name, column in old.columns.items()}
        rollouts = Rollouts(np.array([steps]), old.endings[:1], columns, old.actions[rows[:-1]])
        replays[who] = Replay(rollouts, {k: r[rows[:-1]] for k, r in replay.rewards.items()})
    return replace(run, replays=replays)


def measure_film(run: shail.Run, steps: int, suffix: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        stretched(run, steps).save(Path(folder, "run"))
        cost = cost_of("view", "run", "--save", f"film.{suffix}", folder=folder)
    print(f"{suffix} of {steps:,} {run.summary.env} steps: peak memory {cost.megabytes:.0f} MB")


def time_report(run: shail.Run) -> None:
    started = time.perf_counter()
    render_report(run)
    seconds, training = time.perf_counter() - started, run.summary.seconds
    print(f"{run.summary.env} report: {1000 * seconds:.0f} ms, after {training:.1f} s of training")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=600)
    parser.add_argument("--long", type=int, default=5000, help="steps in the longer film")
    arguments = parser.parse_args()
    if not os.environ.get("DISPLAY"):
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    runs = {}
    for name in "driving", "cartpole", "handwriting":
        with shail.connect(name) as sim:
            runs[name] = run = shail.train(sim, sim.demonstrate(100))
        time_report(run)  # The first includes compiling the template, as `shail train` does.
        for size in (1120, 700), (1920, 1080):
            time_frames(run, size, arguments.frames)
    for suffix in "gif", "mp4":
        for steps in arguments.long // 10, arguments.long:
            measure_film(runs["cartpole"], steps, suffix)


if __name__ == "__main__":
    main()
