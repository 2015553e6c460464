"""Recording, with scripted key events and a real simulator."""

import csv
import shlex
import signal
from pathlib import Path

import numpy as np
import pytest

import shail
from shail.common.seeds import Series
from shail_cli.commands.record import _train_command
from shail_viewer import teaching_window
from shail_viewer.recorder import connect_with_pictures
from shail_viewer.recording_file import RecordingFile


@pytest.fixture(scope="module")
def short(address):
    with shail.connect("cartpole", address, horizon=3) as sim:
        yield sim


def actions_in(file, sim):
    return shail.load_demonstrations(file, sim).actions.tolist()


def test_a_scripted_drive_is_saved_pair_for_pair_and_trains(start, driving, driving_run, file):
    app, teacher = start(driving), driving_run.policy
    app.tap("return")
    for _ in range(200):
        if key := ("left", "", "right")[
            teacher.predict(app.teaching.recorder.episode.columns["features"][-1])
        ]:
            app.tap(key)
        app.advance(0.2)
    demos = shail.load_demonstrations(file, driving)
    assert len(demos) == 200
    assert set(demos.actions) == {0, 1, 2}
    np.testing.assert_array_equal(demos.actions, teacher.predict(demos.features))
    run = shail.train(driving, demos, policy="linear", max_steps=20_000, eval_episodes=20)
    assert run.summary.feasible
    assert run.summary.results["policy"].train_accuracy > 0.97


def test_real_time_waits_to_start_and_follows_speed_and_held_keys(start, driving):
    app = start(driving, speed=2)
    taken = app.taken
    app.advance(5)
    assert taken == []
    app.hold("left")
    for _ in range(3):
        app.advance(0.5)
    app.tap("left")
    app.advance(0.5)
    for _ in range(4):
        app.advance(0.25)
    assert taken == [0, 0, 0, 0, 1, 1]
    app.tap("-", "return")
    app.advance(5)
    assert (len(taken), app.teaching.speed) == (6, 1.6)
    app.tap("tab", "space", "right")
    app.advance(5)
    assert taken[6:] == [1, 2]


def test_with_no_idle_action_the_last_one_repeats(start, cartpole):
    app = start(cartpole)
    app.tap("return")
    app.advance(1)
    assert not app.taken
    app.tap("right")
    for _ in range(3):
        app.advance(1)
    assert app.taken == [1, 1, 1]


def test_a_word_is_typed_turn_by_turn(start, handwriting, file):
    app = start(handwriting)
    while not app.teaching.recorder.ended:
        app.tap(chr(ord("a") + int(app.teaching.recorder.episode.columns["scene"][-1][0])))
    app.tap("a")
    assert all(app.teaching.recorder.episode.columns["correct"][1:])
    assert actions_in(file, handwriting) == app.taken


def test_each_episode_is_on_disk_at_once_and_can_be_discarded(start, short, file):
    app = start(short, turns=True)
    app.tap("left", "left", "left")
    assert actions_in(file, short) == [0, 0, 0]
    app.tap("backspace")
    assert not file.exists()
    app.tap("left", "right", "left", "return", "right", "backspace", "right", "right", "left")
    assert actions_in(file, short) == [0, 1, 0, 1, 1, 0]
    assert len(set(shail.load_demonstrations(file, short).episodes)) == 2


@pytest.fixture
def teach(monkeypatch):
    """Tap these keys in the window, and then close it, or else fail."""

    def run(app, *keys, failure=None):
        def window(*_):
            app.tap(*keys)
            if failure:
                raise failure

        monkeypatch.setattr(teaching_window, "run_window", window)
        teaching_window.teach(app.teaching)

    return run


def test_a_crash_keeps_even_the_unfinished_episode(start, teach, short, file):
    with pytest.raises(OSError, match="lost"):
        teach(start(short, turns=True), *["left"] * 3, "return", "right", failure=OSError("lost"))
    assert actions_in(file, short) == [0, 0, 0, 1]


def test_ctrl_c_at_every_write_loses_and_doubles_nothing(start, teach, short, file, monkeypatch):
    write = Path.write_bytes

    def interrupted(path, content):
        signal.raise_signal(signal.SIGINT)
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", interrupted)
    for keys, actions in (["left"] * 3, [0, 0, 0]), (["right"], [1]):
        with pytest.raises(KeyboardInterrupt):
            teach(start(short, turns=True), *keys)
        assert actions_in(file, short) == actions
        file.unlink()


def test_force_replaces_a_file_only_after_a_good_ending(start, teach, short, file):
    file.write_text("old")
    file.chmod(0o640)
    with pytest.raises(KeyboardInterrupt):
        teach(start(short, force=True, turns=True), *["left"] * 3, failure=KeyboardInterrupt)
    teach(start(short, force=True, turns=True), *["left"] * 3, "backspace")
    assert file.read_text() == "old"
    teach(start(short, force=True, turns=True), "right")
    found = {
        f.name: (actions_in(f, short), f.stat().st_mode & 0o777) for f in file.parent.iterdir()
    }
    assert found == {"mine.csv": ([1], 0o640), "mine-2.csv": ([0, 0, 0], 0o640)}


def test_two_recordings_to_one_file_both_survive(start, short, file):
    first, second = (start(short, turns=True) for _ in range(2))
    first.tap("left", "left", "left")
    file.chmod(0o600)
    second.tap("right", "right", "right")
    first.tap("return", "left", "right", "left")
    beside = second.teaching.recorder.file.path
    assert actions_in(file, short) == [0, 0, 0, 0, 1, 0]
    assert (actions_in(beside, short), beside.stat().st_mode & 0o777) == ([1, 1, 1], 0o600)


def test_an_episode_that_could_not_be_written_is_not_counted(start, short, file):
    app = start(short, turns=True)
    file.mkdir()
    with pytest.raises(shail.ShailError, match="Cannot write"):
        app.tap("left", "left", "left")
    assert app.teaching.recorder.file.pairs == 0


HEADER = "episode,x,x_dot,theta,theta_dot,action"


@pytest.mark.parametrize(
    "earlier",
    [
        f"{HEADER}\n1,0.10,0,0,0,right\n",
        f"\ufeff{HEADER},note\r\n1,0.10,0,0,0,right,caf\u00e9",
        "My drive\n\nAction;Theta_dot;Theta;X_dot;X;Episode\nright;0;0;0;0.10;1\n",
        "x|x dot|theta|theta dot|acts|done\n0.10|0|0|0|1|1\n",
    ],
)
def test_adding_keeps_every_byte_of_the_earlier_file(start, short, file, earlier):
    file.write_bytes(earlier.encode())
    app = start(short, append=True, turns=True)
    first_state = app.teaching.recorder.episode.columns["features"][0]
    app.tap("left", "left", "right")
    demos = shail.load_demonstrations(file, short)
    assert file.read_bytes().startswith(earlier.encode())
    assert (demos.actions.tolist(), len(set(demos.episodes))) == ([1, 0, 0, 1], 2)
    np.testing.assert_array_equal(demos.features[:2], [[0.1, 0, 0, 0], first_state])
    app.tap("backspace")
    assert file.read_bytes() == earlier.encode()


def test_adding_plays_new_episodes(start, short, file):
    for _ in range(2):
        start(short, append=True, turns=True).tap("left", "left", "right")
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
        app.tap("a", "d", "left", "space")
        assert app.taken == [0, 2, 1]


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
        assert type(app.teaching.scene).__name__ == "Frames"
        app.tap("5", "return")  # Nobody is aboard to be dropped off.
        app.advance(1)
        assert not app.taken
        app.tap("tab", *"012345" * 12)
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
