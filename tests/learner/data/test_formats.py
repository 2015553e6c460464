"""Workbooks, Parquet, JSON Lines, single arrays, compressed files and data frames."""

import io
import json
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from test_readers import ACTIONS, CLEAN, FEATURES, NAMED, UNNAMED, ZONES, assert_clean, simulator

from shail import Demonstrations, ShailError, load_demonstrations
from shail_protocol.environment import Feature

FRAME = pd.read_csv(io.StringIO(CLEAN))
NESTED = pd.DataFrame({"observation": FEATURES, "action": ["left", "right", "stay"]})
STRUCTS = pl.DataFrame(
    {"obs": [{"x_dot": v, "x": x} for x, v in np.array(FEATURES)], "act": ACTIONS}
)
ROWS = [list(FRAME), *FRAME.to_numpy().tolist()]

WRITERS = {
    **{f"a.csv.{end}": FRAME.to_csv for end in ("gz", "bz2", "xz", "zip")},
    "a.xlsx": FRAME.to_excel,
    "a.ods": lambda path: FRAME.to_excel(path, engine="odf"),
    "a.parquet": FRAME.to_parquet,
    "lists.parquet": NESTED.to_parquet,
    "structs.parquet": STRUCTS.write_parquet,
    "a.jsonl.gz": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "lists.jsonl": lambda path: NESTED.to_json(path, orient="records", lines=True),
    "structs.ndjson": STRUCTS.write_ndjson,
    "a.npy": lambda path: np.save(path, FRAME.to_numpy(np.float32)),
    "fields.npy": lambda path: np.save(path, FRAME[["action", "x_dot", "x"]].to_records()),
    "one-hot.npy": lambda path: np.save(path, np.hstack([FEATURES, np.eye(3)[ACTIONS]])),
    "one-hot.npz": lambda path: np.savez(path, obs=FEATURES, actions=np.eye(3)[ACTIONS]),
}


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_pairs(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert_clean(load_demonstrations(tmp_path, NAMED))


@pytest.mark.parametrize("name", ["a.csv.gz", "a.csv.zip", "a.xlsx", "a.parquet", "a.npy"])
def test_a_file_that_was_cut_short_is_refused(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ShailError, match=f"{name} is damaged"):
        load_demonstrations(path, NAMED)


@pytest.mark.parametrize(
    "frame",
    [FRAME, FRAME.set_index("x"), FRAME.convert_dtypes(), NESTED, STRUCTS, pl.DataFrame(FRAME)],
)
def test_frames(frame):
    assert_clean(load_demonstrations(frame, NAMED))


@pytest.mark.parametrize(
    "make", [pd.DataFrame, lambda d: pd.DataFrame(d).convert_dtypes(), pl.DataFrame]
)
def test_nulls_in_frames_are_missing_values(make):
    frame = make({"zone": ["north", None, "south"], "wait": [1, 2, None], "action": [0, 1, 2]})
    with pytest.raises(ShailError, match=r"data frame has empty or n/a cells in 2 rows: 1, 2"):
        load_demonstrations(frame, ZONES)


def test_what_is_no_frame_is_refused():
    for given in pl.DataFrame(FRAME).lazy(), np.eye(3), 7:
        with pytest.raises(ShailError, match="Give a path or a data frame"):
            load_demonstrations(given, NAMED)


def test_the_sheet_that_fits_is_read_and_its_rows_keep_their_numbers(tmp_path):
    log = [[], [None, "March"], *([None, None, *row] for row in ROWS), [None, "Total", 1, 2, 3]]
    path = workbook(tmp_path / "a.xlsx", About=[["Our log"], ["of", "March"]], Log=log)
    assert_clean(demos := load_demonstrations(path, NAMED))
    assert demos.origin(0) == f"{path}, sheet Log, row 4"


def test_one_of_several_sheets_must_be_named(tmp_path):
    path = workbook(tmp_path / "a.xlsx", May=ROWS[:2], June=ROWS)
    with pytest.raises(ShailError, match=r"fit: May, June. Name one with --sheet"):
        load_demonstrations(path, NAMED)
    assert_clean(load_demonstrations(path, NAMED, sheet="june"))
    with pytest.raises(ShailError, match=r"'July'.*May, June"):
        load_demonstrations(path, NAMED, sheet="July")
    with pytest.raises(ShailError, match=r"No sheet(.|\n)*Sheet June has no column called zone"):
        load_demonstrations(path, ZONES)


def test_a_workbooks_dates_are_timestamps(tmp_path):
    rows = [["when", "action"], [datetime(2026, 3, 2), 0], [datetime(2026, 3, 8, 17, 30), 1]]
    path, columns = workbook(tmp_path / "a.xlsx", Log=rows), "x=hour(when),x_dot=weekday(when)"
    assert load_demonstrations(path, NAMED, columns).features.tolist() == [[0, 0], [17, 6]]


def test_a_file_saved_twice_in_a_folder_counts_once(tmp_path):
    FRAME.to_csv(tmp_path / "a.csv")
    FRAME.to_parquet(tmp_path / "a.parquet")
    FRAME.to_parquet(tmp_path / "b.parquet")
    notes = []
    assert len(load_demonstrations(tmp_path, NAMED, note=notes.append)) == 6
    assert notes == [f"Not read in {tmp_path}: a.parquet"]


def test_json_lines_name_the_line_at_fault(tmp_path):
    good = json.dumps({"obs": [1, 2], "action": 0, "who": "Zoé\\x"}, ensure_ascii=False) + "\n"
    (path := tmp_path / "a.jsonl").write_text(good + "\n" + good[:20], "latin-1")
    with pytest.raises(ShailError, match="row 3 is no JSON object"):
        load_demonstrations(path, NAMED)


def test_an_array_of_episodes(tmp_path):
    np.save(tmp_path / "a.npy", np.stack([FRAME.to_numpy()] * 2))
    demos = load_demonstrations(tmp_path / "a.npy", UNNAMED)
    assert (demos.features.tolist(), demos.episodes.tolist()) == (FEATURES * 2, [0, 0, 0, 1, 1, 1])
    assert demos.origin(4).endswith("episode 1, step 1")


def test_an_array_of_objects_is_never_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{"x": 1}]))
    with pytest.raises(ShailError, match="pickled objects"):
        load_demonstrations(tmp_path / "a.npy", NAMED)


def test_one_hot_arrays_are_read_and_probabilities_are_not(tmp_path):
    sim = simulator(Feature("cell", "CATEGORICAL", categories=("5", "6")), first_action=-1)
    np.savez(tmp_path / "a.npz", obs=np.eye(2)[[1, 0, 1]], actions=np.eye(3)[ACTIONS])
    demos = load_demonstrations(tmp_path / "a.npz", sim)
    assert (demos.features.tolist(), demos.actions.tolist()) == ([[6], [5], [6]], [-1, 1, 0])
    with pytest.raises(ShailError, match="an action of 3 values"):
        Demonstrations([[5]], [[0.2, 0.7, 0.1]], sim=sim)
