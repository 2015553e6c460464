"""The pairs in run folders, old and new."""

import json
import shutil
from pathlib import Path

import pytest
from test_readers import simulator

import shail
from shail import ShailError, load_demonstrations
from shail.common.storage import to_json
from shail.data.readers.runs import load_run_pairs

SAMPLE = Path(__file__).parents[2] / "samples" / "v1" / "run"
CREWS = simulator("calls", actions=("1", "2", "3"))
HEADER = "episode,calls,action,legal_0,legal_1,legal_2\n"


def write_run(folder, text, sim=CREWS, pairs=2, **settings):
    folder.mkdir()
    settings = {"format_version": 1, "environment": sim.environment} | settings
    (folder / "settings.json").write_bytes(to_json(settings))
    (folder / "summary.json").write_text(json.dumps({"format_version": 1, "pairs": pairs}))
    (folder / "policy.json").touch()
    (folder / "demonstrations.csv").write_text(text)
    return folder


def test_the_places_in_an_old_run_become_values(tmp_path):
    run = write_run(tmp_path / "run", HEADER + "0,1,0,1,1,0\n0,9,2,0,1,1\n")
    for path in run, run / "demonstrations.csv":
        demos = load_demonstrations(path, CREWS)
        assert demos.actions.tolist() == [1, 3]
        assert demos.legal.tolist() == [[True, True, False], [False, True, True]]
    without_masks = simulator("calls", actions=("1", "2", "3"), legal=False)
    assert load_run_pairs(run, without_masks.environment).actions.tolist() == [1, 3]


@pytest.mark.parametrize(("lost", "cause"), [(6, "1 of the run's 2 pairs"), (1, "half a row")])
def test_a_run_that_was_cut_short_is_refused(tmp_path, lost, cause):
    run = write_run(tmp_path / "run", "episode,calls,action\n0,1,0\n0,9,2\n"[:-lost])
    with pytest.raises(ShailError, match=f"cut short: it has {cause}"):
        load_run_pairs(run, CREWS.environment)
    assert load_demonstrations(run / "demonstrations.csv", CREWS).actions[0] == 1


def test_pairs_that_retiming_dropped_are_not_missed(tmp_path):
    text = "calls,action\n1,0\n2,0\n3,0\n"
    old = write_run(tmp_path / "old", text, action_repeat=2)
    assert len(load_run_pairs(old, CREWS.environment)) == 3
    counted = write_run(tmp_path / "new", text, action_repeat=2, demonstrated_pairs=4)
    with pytest.raises(ShailError, match="3 of the run's 4 pairs"):
        load_run_pairs(counted, CREWS.environment)


def test_copies_in_runs_do_not_count_again(tmp_path):
    sim, notes = shail.load_run(SAMPLE).settings, []
    for name in "run1", "run2":
        shutil.copytree(SAMPLE, tmp_path / name)
    assert len(load_demonstrations(tmp_path, sim)) == 10
    shail.load_run(SAMPLE).demonstrations[:4].save(tmp_path / "log.csv", sim.environment)
    assert len(load_demonstrations(tmp_path, sim, note=notes.append)) == 4
    assert notes == [f"Not read in {tmp_path}: run1, run2"]
    assert len(load_demonstrations([tmp_path / "log.csv", tmp_path / "run1"], sim)) == 10
