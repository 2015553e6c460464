"""Replays: what is drawn, the controls, films, and folders that are not fit to show."""

import json
import shutil
import signal
import sys
import tracemalloc
from dataclasses import replace

import imageio_ffmpeg
import msgspec
import numpy as np
import pytest
from PIL import Image, ImageSequence

import shail
from shail.runs.replays import Replay
from shail_protocol.episodes import TRUNCATED, Rollouts
from shail_viewer import canvas
from shail_viewer.action_bars import probabilities
from shail_viewer.canvas import Canvas
from shail_viewer.films import GIF_RATE, Film, save_film
from shail_viewer.playback import Playback
from shail_viewer.players import load_players, players_of
from shail_viewer.screen import Screen, penalties
from shail_viewer.watching import Watching

# isort: split
import pygame  # After the viewer, which silences its banner.

SIZE = 480, 300


@pytest.fixture(scope="module")
def words_run(handwriting):
    return shail.train(handwriting, handwriting.demonstrate(40), method="il", eval_episodes=160)


@pytest.fixture(scope="module")
def crashing_run(driving):
    demos = driving.demonstrate(20)
    demos.actions[:] = 1
    return shail.train(driving, demos, method="il", eval_episodes=60)


@pytest.fixture
def folder(driving_run, tmp_path):
    driving_run.save(tmp_path / "run")
    return tmp_path / "run"


def scene_of(player, episode, time):
    surface = pygame.Surface((960, 600))
    player.scene.draw(Canvas(surface), pygame.FRect(0, 0, 300, 400), episode, time, canvas.BLUE)
    return pygame.surfarray.array3d(surface)[:300, :400]


def count(pixels, colour):
    return int((abs(pixels - np.array(colour)) < 8).all(axis=-1).sum())


def altered(run, **columns):
    """The run with other columns, each made by a function of the number of rows. None drops one."""
    replays = {}
    for who, replay in run.replays.items():
        rows = len(replay.rollouts.columns["features"])
        changed = replay.rollouts.columns | {k: make and make(rows) for k, make in columns.items()}
        kept = {k: column for k, column in changed.items() if column is not None}
        replays[who] = replace(replay, rollouts=replace(replay.rollouts, columns=kept))
    return replace(run, replays=replays)


def with_frames(run, steps):
    """One episode of a made-up simulator, whose frame number i is filled with i."""
    frames = np.zeros((steps + 1, 120, 160, 3), np.uint8)
    frames += np.arange(steps + 1).astype(np.uint8)[:, None, None, None]
    columns = {"features": np.zeros((steps + 1, 70), np.uint8), "frame": frames}
    rollouts = Rollouts(np.array([steps]), np.array([TRUNCATED]), columns, np.ones(steps, int))
    return replace(run, replays={"policy": Replay(rollouts, {"shaping": -np.ones(steps)})})


@pytest.mark.parametrize(
    ("name", "scene", "players"),
    [
        ("driving_run", "Highway", ["expert", "cloning", "SHAIL"]),
        ("cartpole_run", "Cart", ["expert", "cloning", "SHAIL"]),
        ("words_run", "Word", ["expert", "cloning"]),
    ],
)
def test_each_domain_has_a_scene_that_moves(request, tmp_path, name, scene, players):
    request.getfixturevalue(name).save(tmp_path / "run")
    playback = Playback(load_players([tmp_path / "run"]))
    assert [player.name for player in playback.players.all] == players
    for player in playback.players.all:
        episode = player.episodes[0]
        assert type(player.scene).__name__ == scene
        assert (scene_of(player, episode, 0) != scene_of(player, episode, len(episode))).any()
    for size in (1, 1), (200, 900), (1900, 200):
        Screen(pygame.Surface(size), playback, keys=True).draw()


def test_collisions_and_tailgating_are_marked_when_they_happen(crashing_run):
    player = players_of(crashing_run).all[-1]
    episode = max(player.episodes, key=lambda e: e.columns["collision"].sum())
    collision, tailgating = episode.columns["collision"], episode.columns["tailgating"]
    assert collision.any()
    assert tailgating.any()
    for step in range(0, 201, 2):
        pixels = scene_of(player, episode, step)
        assert bool(count(pixels, canvas.RED)) == collision[step]
        assert bool(count(pixels, canvas.AMBER)) == (collision[step] or tailgating[step])
    assert [time for time, _ in penalties(episode)] == np.flatnonzero(collision).tolist()


def test_wrong_letters_and_rare_bigrams_are_marked(words_run):
    expert, cloning = players_of(words_run).all
    for player in expert, cloning:
        for episode in player.episodes:
            pixels = scene_of(player, episode, len(episode))[:, :370]  # Above the legend.
            wrong = not episode.columns["correct"][1:].all()
            assert bool(count(pixels, canvas.RED)) == wrong
            assert bool(count(pixels, canvas.AMBER)) == episode.columns["rare_bigram"].any()
    assert any(episode.columns["rare_bigram"].any() for episode in cloning.episodes)


@pytest.mark.parametrize(("score", "middle"), [("score_e1", 0), ("score_e2", -1)])
def test_the_target_zone_is_the_experts(cartpole_run, score, middle):
    settings = msgspec.structs.replace(cartpole_run.settings, score=score)
    player = players_of(replace(cartpole_run, settings=settings)).all[0]
    top_row = scene_of(player, player.episodes[0], 0)[:, 1]
    tinted = np.flatnonzero((top_row != canvas.WELL).any(axis=1))
    assert (tinted.mean() - 150) / 300 * 5.4 == pytest.approx(middle, abs=0.05)


@pytest.mark.parametrize("scene", [None, lambda rows: np.zeros((rows, 5))])
def test_a_namesake_with_other_columns_gets_traces(driving_run, scene):
    player = players_of(altered(driving_run, scene=scene)).all[0]
    assert type(player.scene).__name__ == "Traces"
    assert (
        scene_of(player, player.episodes[0], 1) != scene_of(player, player.episodes[0], 9)
    ).any()


def test_frames_are_shown_from_the_folder(driving_run, tmp_path):
    run = with_frames(driving_run, 40)
    run.save(tmp_path / "run")
    (player,) = load_players([tmp_path / "run"]).all
    for step in 0, 7, 40:
        assert scene_of(player, player.episodes[0], step)[150, 200] == pytest.approx(
            [step] * 3, abs=2
        )
    loaded = shail.load_run(tmp_path / "run").replays["policy"].rollouts.columns["frame"]
    np.testing.assert_array_equal(loaded, run.replays["policy"].rollouts.columns["frame"])


def test_the_likeliest_action_shown_is_the_one_taken(driving_run):
    for player in players_of(driving_run).all:
        episode = player.episodes[3]
        shown = [probabilities(player, episode, step).argmax() for step in range(len(episode))]
        np.testing.assert_array_equal(shown, episode.actions)


def test_keys_and_mouse(driving_run):
    playback = Playback(players_of(driving_run))
    app, surface = Watching(playback), pygame.Surface((1300, 600))

    def press(*keys, mod=0):
        for key in keys:
            app.handle(pygame.Event(pygame.KEYDOWN, key=key, mod=mod))
        return playback.episode, playback.time

    app.advance(1)
    assert press(pygame.K_UP) == (0, 10)
    app.advance(1)
    press(pygame.K_SPACE)
    app.advance(1)
    assert press(pygame.K_RIGHT, pygame.K_RIGHT, pygame.K_LEFT) == (0, 31)
    assert press(pygame.K_LEFT, mod=pygame.KMOD_LSHIFT) == (0, 21)
    assert press(pygame.K_p) == (len(driving_run.replays["policy"].numbers) - 1, 0)
    assert press(pygame.K_n, pygame.K_n, pygame.K_END) == (1, 200)
    worst, _ = press(pygame.K_w)
    assert playback.number == driving_run.summary.results["policy"].worst["score"].episode

    app.draw(surface)
    line = Screen(surface, playback, keys=True).timeline
    app.handle(pygame.Event(pygame.MOUSEBUTTONDOWN, button=1, pos=line.center))
    assert playback.time == 100
    app.handle(pygame.Event(pygame.MOUSEMOTION, pos=(5000, 0)))
    app.handle(pygame.Event(pygame.MOUSEBUTTONUP, button=1, pos=(5000, 0)))
    app.handle(pygame.Event(pygame.MOUSEMOTION, pos=line.center))
    assert playback.time == 200
    press(pygame.K_SPACE)
    for _ in range(3):
        app.advance(1)
    assert playback.episode == (worst + 1) % playback.episodes


def test_several_runs_are_compared(folder, driving_run, cartpole_run, tmp_path):
    driving_run.save(tmp_path / "again")
    cartpole_run.save(tmp_path / "pole")
    same = load_players([folder, tmp_path / "again"])
    assert [player.name for player in same.all] == ["expert", "run", "again"]
    assert "the same episodes" in same.about
    mixed = load_players([folder, tmp_path / "pole"])
    assert "different episodes" in mixed.about
    assert save_film(Film(Playback(mixed), SIZE, 500), tmp_path / "both.png") == 1


def test_a_gif_decodes_to_the_frames_drawn(driving_run, tmp_path):
    film = Film(Playback(players_of(driving_run), time=20), SIZE, end=26)
    save_film(film, tmp_path / "a.gif")
    with Image.open(tmp_path / "a.gif") as gif:
        assert (gif.size, gif.n_frames, gif.info["loop"]) == (SIZE, 13, 0)
        for index, frame in enumerate(ImageSequence.Iterator(gif)):
            error = np.asarray(frame.convert("RGB"), int) - np.asarray(film.frame(index, GIF_RATE))
            assert abs(error).mean() < 4
            assert abs(error).max() < 64


def test_a_gif_keeps_a_colour_that_shows_for_one_step(driving_run, tmp_path):
    run = with_frames(driving_run, 60)
    run.replays["policy"].rollouts.columns["frame"][8] = 200, 0, 200
    save_film(Film(Playback(players_of(run), speed=GIF_RATE / 15), SIZE, 60), tmp_path / "a.gif")
    with Image.open(tmp_path / "a.gif") as gif:
        gif.seek(8)
        assert count(np.asarray(gif.convert("RGB"), int), (200, 0, 200)) > 10_000


def test_an_mp4_of_odd_size_plays(cartpole_run, tmp_path):
    frames = save_film(Film(Playback(players_of(cartpole_run)), (401, 251), 20), tmp_path / "a.MP4")
    assert imageio_ffmpeg.count_frames_and_secs(tmp_path / "a.MP4")[0] == frames == 13


def test_a_films_memory_does_not_grow_with_the_episode(driving_run, tmp_path):
    def peak(steps):
        with_frames(driving_run, steps).save(tmp_path / f"{steps}")
        tracemalloc.start()
        playback = Playback(load_players([tmp_path / f"{steps}"]), speed=4)
        save_film(Film(playback, SIZE, steps), tmp_path / f"{steps}.gif")
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(3)
    assert peak(120) - peak(30) < 1e6  # The further frames alone are 5 MB.


def test_films_refuse_what_they_cannot_do(driving_run, tmp_path, monkeypatch):
    film = Film(Playback(players_of(driving_run)), SIZE, 2)
    (tmp_path / "mine.png").write_text("mine")
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    for name, message in ("mine.png", "--force"), ("a.avi", r"\.gif"), ("a.mp4", r"shail\[video\]"):
        with pytest.raises(shail.ShailError, match=message):
            save_film(film, tmp_path / name)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("mine.png", "mine")]


@pytest.mark.parametrize("name", ["a.png", "a.gif", "a.mp4"])
def test_force_keeps_a_films_mode_and_ctrl_c_keeps_the_film(driving_run, tmp_path, name):
    (path := tmp_path / name).write_text("old")
    path.chmod(0o600)
    film, stopped = (Film(Playback(players_of(driving_run)), (200, 200), 1) for _ in range(2))
    stopped.at = lambda time: signal.raise_signal(signal.SIGINT) if time == 1 else film.at(time)
    with pytest.raises(KeyboardInterrupt):
        save_film(stopped, path, force=True)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
    save_film(film, path, force=True)
    assert (path.stat().st_size > 500, path.stat().st_mode & 0o777) == (True, 0o600)


def test_an_ffmpeg_that_fails_at_the_end_replaces_nothing(driving_run, tmp_path, monkeypatch):
    (ffmpeg := tmp_path / "ffmpeg").write_text(
        "#!/bin/sh\ncase $1 in -y) cat >/dev/null;; esac\nexit 1\n"
    )
    ffmpeg.chmod(0o700)
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", str(ffmpeg))
    (path := tmp_path / "a.mp4").write_text("old")
    with pytest.raises(shail.ShailError, match="ffmpeg did not finish"):
        save_film(Film(Playback(players_of(driving_run)), (200, 200), 1), path, force=True)
    assert path.read_text() == "old"


def test_with_no_display_it_saves_but_opens_no_window(cli_process, folder):
    bare = {"DISPLAY": "", "WAYLAND_DISPLAY": "", "SDL_VIDEODRIVER": "dummy"}
    flags = "--save", "a.png", "--episode", 2, "--end", 9, "--json"
    done = cli_process("view", folder, *flags, **bare)
    assert json.loads(done.stdout) == {"file": "a.png", "frames": 1, "episode": 2, "step": 9}
    assert "--save" in cli_process("view", folder, fails=True, **bare).stderr


@pytest.mark.parametrize(
    "init",
    ["", "raise ImportError('undefined symbol')", "raise ModuleNotFoundError('no pygame')"],
    ids=["only pygame", "both, mixed up", "neither"],
)
def test_the_wrong_pygame_gets_a_remedy(cli_process, tmp_path, init):
    (package := tmp_path / "site" / "pygame").mkdir(parents=True)
    (package / "__init__.py").write_text(init)
    (package / "font.py").touch()
    error = cli_process("view", "run", fails=True, PYTHONPATH=str(package.parent)).stderr
    assert "pip uninstall -y pygame pygame-ce && pip install pygame-ce" in error


def test_a_run_cut_short_shows_what_it_has(driving_run, tmp_path):
    replace(driving_run, replays={"il": driving_run.replays["il"]}).save(tmp_path / "part")
    assert [player.name for player in load_players([tmp_path / "part"]).all] == ["cloning"]
    replace(driving_run, replays={}).save(tmp_path / "none")
    with pytest.raises(shail.ShailError, match="no episodes to show"):
        load_players([tmp_path / "none"])


FILES = "settings.json summary.json policy.json il.json demonstrations.csv rollouts.npz"


@pytest.mark.parametrize("name", FILES.split())
def test_a_missing_damaged_or_foreign_file_is_named(folder, cartpole_run, tmp_path, name):
    cartpole_run.save(tmp_path / "other")
    file = folder / name
    for spoil in (
        lambda: file.write_bytes(file.read_bytes()[:150]),
        lambda: file.write_bytes(b""),
        lambda: shutil.copy(tmp_path / "other" / name, file),
        file.unlink,
    ):
        spoil()
        with pytest.raises(shail.ShailError, match=name):
            shail.load_run(folder)


@pytest.mark.parametrize(
    ("key", "change"),
    [
        ("lengths", lambda a: a + 1),
        ("lengths", lambda a: a[:0]),
        ("lengths", lambda a: a / 1),
        ("actions", lambda a: a + 3),
        ("rewards/shaping", lambda a: a * np.nan),
        ("columns/features", lambda a: a[:, :5]),
        ("columns/scene", lambda a: a[:5]),
        ("columns/scene", lambda a: a * np.nan),
        ("columns/collision", lambda a: a.astype(str)),
    ],
)
def test_episodes_that_do_not_add_up_never_reach_the_screen(folder, key, change):
    with np.load(folder / "rollouts.npz") as archive:
        arrays = dict(archive)
    np.savez(folder / "rollouts.npz", **arrays | {f"il/{key}": change(arrays[f"il/{key}"])})
    with pytest.raises(shail.ShailError, match=r"rollouts\.npz .* damaged"):
        shail.load_run(folder)
