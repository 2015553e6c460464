"""Recording, with scripted key events and a real simulator."""

import csv
import shlex
from contextlib import ExitStack

import numpy as np
import pytest

import shail
from shail.common.seeds import Series
from shail_cli.commands.record import _train_command
from shail_viewer import teaching as teaching_module
from shail_viewer.recorder import Recorder, connect_with_pictures
from shail_viewer.recording_file import RecordingFile
from shail_viewer.teaching import Teaching, teach

# isort: split
import pygame  # After the viewer, which silences its banner.


@pytest.fixture
def file(tmp_path):
    return tmp_path / "mine.csv"


@pytest.fixture
def start(file, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    pygame.display.init()
    with ExitStack() as streams:

        def begin(sim, append=False, force=False, **choices):
            recording = RecordingFile(file, sim, append, force)
            recorder = Recorder(sim, streams.enter_context(sim.play()), recording, seed=0)
            return Teaching.of(recorder, **choices)

        yield begin
    pygame.display.quit()


@pytest.fixture(scope="module")
def short(address):
    with shail.connect("cartpole", address, horizon=3) as sim:
        yield sim


def tap(app, *names, release=True):
    for name in names:
        app.handle(pygame.Event(pygame.KEYDOWN, key=pygame.key.key_code(name)))
        if release:
            app.handle(pygame.Event(pygame.KEYUP, key=pygame.key.key_code(name)))
    app.draw(pygame.Surface((320, 200)))


def actions_in(file, sim):
    return shail.load_demonstrations(file, sim).actions.tolist()


def test_a_scripted_drive_is_saved_pair_for_pair_and_trains(start, driving, driving_run, file):
    app, teacher = start(driving), driving_run.policy
    tap(app, "return")
    for _ in range(200):
        if key := ("left", "", "right")[
            teacher.predict(app.recorder.episode.columns["features"][-1])
        ]:
            tap(app, key)
        app.advance(0.2)
    demos = shail.load_demonstrations(file, driving)
    assert len(demos) == 200
    assert set(demos.actions) == {0, 1, 2}
    np.testing.assert_array_equal(demos.actions, teacher.predict(demos.features))
    run = shail.train(driving, demos, max_steps=20_000, eval_episodes=20)
    assert run.summary.feasible
    assert run.summary.results["policy"].train_accuracy > 0.97


def test_real_time_waits_to_start_and_follows_speed_and_held_keys(start, driving):
    app = start(driving, speed=2)
    taken = app.recorder.episode.actions
    app.advance(5)
    assert taken == []
    tap(app, "left", release=False)
    for _ in range(3):
        app.advance(0.5)
    tap(app, "left")
    app.advance(0.5)
    for _ in range(4):
        app.advance(0.25)
    assert taken == [0, 0, 0, 0, 1, 1]
    tap(app, "-", "return")
    app.advance(5)
    assert (len(taken), app.speed) == (6, 1.6)
    tap(app, "tab", "space", "right")
    app.advance(5)
    assert taken[6:] == [1, 2]


def test_with_no_idle_action_the_last_one_repeats(start, cartpole):
    app = start(cartpole)
    tap(app, "return")
    app.advance(1)
    assert not app.recorder.episode.actions
    tap(app, "right")
    for _ in range(3):
        app.advance(1)
    assert app.recorder.episode.actions == [1, 1, 1]


def test_a_word_is_typed_turn_by_turn(start, handwriting, file):
    app = start(handwriting)
    while not app.recorder.ended:
        tap(app, chr(ord("a") + int(app.recorder.episode.columns["scene"][-1][0])))
    tap(app, "a")
    assert all(app.recorder.episode.columns["correct"][1:])
    assert actions_in(file, handwriting) == app.recorder.episode.actions


def test_each_episode_is_on_disk_at_once_and_can_be_discarded(start, short, file):
    app = start(short, turns=True)
    tap(app, "left", "left", "left")
    assert actions_in(file, short) == [0, 0, 0]
    tap(app, "backspace")
    assert not file.exists()
    tap(app, "left", "right", "left", "return", "right", "backspace", "right", "right", "left")
    assert actions_in(file, short) == [0, 1, 0, 1, 1, 0]
    assert len(set(shail.load_demonstrations(file, short).episodes)) == 2


def test_a_crash_keeps_even_the_unfinished_episode(start, short, file, monkeypatch):
    def crash(app, *_):
        tap(app, "left", "left", "left", "return", "right")
        raise KeyboardInterrupt

    monkeypatch.setattr(teaching_module, "run_window", crash)
    with pytest.raises(KeyboardInterrupt):
        teach(start(short, turns=True))
    assert actions_in(file, short) == [0, 0, 0, 1]


def test_an_episode_that_could_not_be_written_is_not_counted(start, short, file):
    app = start(short, turns=True)
    file.mkdir()
    with pytest.raises(shail.ShailError, match="Cannot write"):
        tap(app, "left", "left", "left")
    assert app.recorder.recording.pairs == 0


HEADER = "episode,x,x_dot,theta,theta_dot,action"


@pytest.mark.parametrize(
    "earlier",
    [
        f"{HEADER}\n1,0.10,0,0,0,right\n",
        f"\ufeff{HEADER},note\r\n1,0.10,0,0,0,right,caf\u00e9",
        "My drive\n\nAction;Theta_dot;Theta;X_dot;X;Episode\nright;0;0;0;0.10;1\n",
    ],
)
def test_adding_keeps_every_byte_of_the_earlier_file(start, short, file, earlier):
    file.write_bytes(earlier.encode())
    app = start(short, append=True, turns=True)
    first_state = app.recorder.episode.columns["features"][0]
    tap(app, "left", "left", "right")
    demos = shail.load_demonstrations(file, short)
    assert file.read_bytes().startswith(earlier.encode())
    assert (demos.actions.tolist(), len(set(demos.episodes))) == ([1, 0, 0, 1], 2)
    np.testing.assert_array_equal(demos.features[:2], [[0.1, 0, 0, 0], first_state])
    tap(app, "backspace")
    assert file.read_bytes() == earlier.encode()


def test_adding_plays_new_episodes(start, short, file):
    for _ in range(2):
        tap(start(short, append=True, turns=True), "left", "left", "right")
    starts = shail.load_demonstrations(file, short).features[::3]
    with short.play() as stream:
        report = stream.reset(short.episodes(Series(0, "recording").take(2), ["features"]))
    np.testing.assert_array_equal(starts, report.columns["features"])


@pytest.mark.parametrize(
    ("content", "append", "message"),
    [
        (f"{HEADER}\n0,0,0,0,0,1\n".encode(), False, "--append"),
        (f"{HEADER}\n0,0,0,0,0,1\n".encode("utf-16"), True, "mine.csv"),
        (b"name,age\nada,36\n", True, "mine.csv"),
    ],
)
def test_a_file_that_cannot_be_added_to_is_left_alone(short, file, content, append, message):
    file.write_bytes(content)
    with pytest.raises(shail.ShailError, match=message):
        RecordingFile(file, short, append, force=False)
    assert [found.read_bytes() for found in file.parent.iterdir()] == [content]


def test_keys_can_be_chosen(start, driving):
    for keys in "left=a, RIGHT=D", "a,,d":
        app = start(driving, keys=keys, turns=True)
        tap(app, "a", "d", "left", "space")
        assert app.recorder.episode.actions == [0, 2, 1]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("lft=a", "Did you mean 'left'"),
        ("left=banana", "no key called 'banana'"),
        ("left=right", "both left and right"),
        ("left=escape", "controls the recording"),
        ("a,b", "2 keys for the 3 actions"),
    ],
)
def test_bad_keys_are_explained(start, driving, keys, message):
    with pytest.raises(shail.ShailError, match=message):
        start(driving, keys=keys)


def test_a_gym_taxi_is_drawn_and_takes_no_illegal_action(start, file):
    with connect_with_pictures("gym:Taxi-v4", None, {}, 12, 60) as sim:
        app = start(sim, idle="5", speed=10)
        assert type(app.scene).__name__ == "Frames"
        tap(app, "5", "return")  # Nobody is aboard to be dropped off.
        app.advance(1)
        assert not app.recorder.episode.actions
        tap(app, "tab", *"012345" * 12)
        demos = shail.load_demonstrations(file, sim)
        command = _train_command(sim, file.with_name("my; drive.csv"), None, 12)
    with file.open() as lines:
        rows = list(csv.DictReader(lines))
    assert len(rows) == 12
    assert all(row[f"legal_{row['action']}"] == "1" for row in rows)
    assert not demos.legal.all()
    words = shlex.split(command)
    assert words[:5] == ["shail", "train", "gym:Taxi-v4", "--demos", f"{file.parent}/my; drive.csv"]
    assert words[5:] == ["--env-option", "render_mode=rgb_array", "--horizon", "12"]
