"""Replacing files and runs, and being stopped while at it."""

import os
import signal
import stat
from dataclasses import replace

import pytest
from msgspec.structs import replace as changed

import shail
from shail import ShailError
from shail.common import signals
from shail.common.storage import staged, write_csv
from shail.runs import run as saving
from shail_cli.delivery import deliver


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def ended_by(run, cause):
    return replace(run, summary=changed(run.summary, stopped_by=cause))


@pytest.fixture
def command_signals():
    """The handlers that the `shail` command has."""
    usual = {stop: signal.signal(stop, signal.SIG_DFL) for stop in signals.STOPS}
    signals.treat_stops_as_ctrl_c()
    yield
    for stop, handler in usual.items():
        signal.signal(stop, handler)


@pytest.mark.parametrize("permissions", [0o600, 0o664])
def test_a_replaced_file_keeps_its_mode_and_its_links(tmp_path, permissions):
    (file := tmp_path / "a.csv").write_text("old")
    file.chmod(permissions)
    (link := tmp_path / "link.csv").symlink_to(file)
    with staged(link) as draft:
        draft.write_text("new")
        assert mode(draft) == 0o600
    assert (file.read_text(), mode(file), link.is_symlink()) == ("new", permissions, True)


def test_a_pipe_is_never_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ShailError, match="a device or a pipe"):
        write_csv(tmp_path / "pipe", [[1]])
    assert (tmp_path / "pipe").is_fifo()


def test_a_replaced_run_keeps_its_modes_and_a_log_that_is_open(cartpole_run, tmp_path):
    cartpole_run.save(run := tmp_path / "run")
    run.chmod(0o750)
    (run / "demonstrations.csv").chmod(0o600)
    before = {path.name: mode(path) for path in (run, *run.iterdir())}
    with (run / "log.txt").open("w") as log:
        cartpole_run.save(run, force=True)
        log.write("written afterwards")
    assert before.items() < {path.name: mode(path) for path in (run, *run.iterdir())}.items()
    assert (run / "log.txt").read_text() == "written afterwards"
    assert list(tmp_path.iterdir()) == [run]


def test_another_programs_folder_is_no_run(cartpole_run, tmp_path):
    for name in "summary.json", "policy.json":
        (tmp_path / name).write_text('{"mine": true}')
    with pytest.raises(ShailError, match="not a run folder"):
        cartpole_run.save(tmp_path, force=True)


@pytest.mark.parametrize("cause", ["interrupt", "simulator_error", "error"])
def test_a_failed_training_is_saved_beside_the_good_run(cartpole_run, tmp_path, capsys, cause):
    for ending in "max_steps", cause, cause:
        deliver(ended_by(cartpole_run, ending), tmp_path / "run", True, False)
    found = {path.name: shail.load_run(path).summary.stopped_by for path in tmp_path.iterdir()}
    assert found == {"run": "max_steps", "run-unfinished-1": cause, "run-unfinished-2": cause}
    assert "run is kept as it was" in capsys.readouterr().out


@pytest.mark.usefixtures("command_signals")
@pytest.mark.parametrize("stop", signals.STOPS)
def test_a_stop_during_saving_loses_nothing(cartpole_run, tmp_path, monkeypatch, stop):
    def report(run):
        signal.raise_signal(stop)
        signal.raise_signal(stop)
        return "a page"

    monkeypatch.setattr(saving, "render_report", report)
    deliver(cartpole_run, tmp_path / "by command", False, True)
    with pytest.raises(KeyboardInterrupt):
        cartpole_run.save(tmp_path / "from Python")
    assert [shail.load_run(path).summary.pairs for path in tmp_path.iterdir()] == [25, 25]


@pytest.mark.usefixtures("command_signals")
def test_only_ctrl_c_gives_up_a_fit():
    notes = []
    with signals.first_stop_noted(lambda: notes.append("stop")):
        for stop in signal.SIGHUP, signal.SIGHUP, signal.SIGTERM:
            signal.raise_signal(stop)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
    assert len(notes) == 3


@pytest.mark.usefixtures("command_signals")
def test_nohup_is_respected():
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signals.treat_stops_as_ctrl_c()
    assert signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
