"""Tables, as people and programs save them."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from shail import Demonstrations, ShailError, load_demonstrations
from shail.data.readers import limits
from shail.data.readers import text as text_files
from shail_protocol.environment import Environment, Feature


def simulator(*features, actions=("left", "stay", "right"), first_action=0, legal=True):
    features = tuple(Feature(f) if isinstance(f, str) else f for f in features)
    fields = {"actions": actions, "first_action": first_action, "horizon": 9, "max_batch": 1}
    return SimpleNamespace(
        environment=Environment("world", features=features, legal=legal, **fields)
    )


NAMED, UNNAMED = simulator("x", "x_dot"), simulator("obs0", "obs1")
ZONES = simulator(Feature("zone", "CATEGORICAL", categories=("north", "south")), "wait")
FEATURES, ACTIONS = [[0.5, -1.25], [2, 3.5], [-4.75, 0]], [0, 2, 1]
CLEAN = "x,x_dot,action\n0.5,-1.25,0\n2,3.5,2\n-4.75,0,1\n"
BARE = CLEAN.partition("\n")[2]


@pytest.fixture
def load(tmp_path):
    def load(text, sim=NAMED, columns=None, **keywords):
        (tmp_path / "mine.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_demonstrations(tmp_path / "mine.csv", sim, columns, **keywords)

    return load


def each_line(text, change):
    return "".join(change(line) + "\n" for line in text.splitlines())


def assert_clean(demos):
    assert (demos.features.tolist(), demos.actions.tolist()) == (FEATURES, ACTIONS)


SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": each_line(CLEAN, lambda line: "".join(f"{c:>9}" for c in line.split(","))),
    "spaces": CLEAN.replace(",", " , "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas, tabs": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted commas": each_line(CLEAN, lambda s: '"' + s.replace(",", '","') + '"').replace(
        ".", ","
    ),
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "letter case": "X,X Dot,ACTION\n" + BARE,
    "order": each_line(CLEAN, lambda line: ",".join(line.split(",")[::-1])),
    "pandas": ",x,x_dot,action,reward\n0,0.5,-1.25,0.0,\n1,2,3.5,2.0,nan\n2,-4.75,0,1.0,1\n",
    "notes": 'x,x_dot,action,why\n0.5,-1.25,0,"a, b\nc"\n2,3.5,2,5" gap\n-4.75,0,1,\n',
    "names": "x,x_dot,action\n0.5,-1.25,left\n2,3.5, Right\n-4.75,0,STAY\n",
    "minus sign": CLEAN.replace("-", "−"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "State, action and x of Monday\n# exported 2024\nseed,5\n\n" + CLEAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": "x,x_dot,action\n" + BARE.replace("\n", ",\n"),
    "no header": BARE,
    "no header, names": "0.5;-1,25;left\n2;3,5;right\n-4,75;0;stay\n".replace(".", ","),
    "comments": CLEAN.replace("\n2,", '\n# 9,9,0\n# a 5" gap, we think, here\n2,'),
    "a note with a hash": 'x,x_dot,action,why\n0.5,-1.25,0,"a\n# b"\n2,3.5,2,\n-4.75,0,1,"c"\n',
    "hashes in text": "job,x,x_dot,action\n# 7,0.5,-1.25,0\n# a,b,c,d\n# 8,2,3.5,2\nb,-4.75,0,1",
    "no header, title": "Monday\n" + BARE,
    "latin-1 in a note": each_line(CLEAN, lambda line: line + ",Café").encode("latin-1"),
    "units in the header": "X (m),x dot [m/s],Action (left/right)\n" + BARE,
    "a row of units": CLEAN.replace("\n", "\n[m],1/s,\n", 1),
    "a row of dashes": CLEAN.replace("\n", "\n-,-,\n", 1),
    "arrays and totals": "obs,action\n[.5 -1.25],0\n[2 3.5],2\n[-4.75 0],1\nTotal,3\n",
    "totals": CLEAN + "\nTotal,2.25,3\nAverage,0.75\n",
    "labelled totals": "d,x,x_dot,action\na,0.5,-1.25,0\nb,2,3.5,2\nc,-4.75,0,1\nSum:,1,2,1",
    "no totals": "sky,x,x_dot,action\naverage,0.5,-1.25,0\nb,2,3.5,2\naverage,-4.75,0,1",
    "units in cells": "x,x_dot,action\n0.5%,-$1.25,0\n2 %,$3.5,2\n-4.75%,$0,1\n",
    "units and commas": "x;x_dot;action\n0,5 kWh;-1,25 €;0\n2 kWh;3,5 €;2\n-4,75 kWh;0 €;1\n",
    "numpy cells": 'observation,action\n[ 0.5  -1.25],[0]\n"[2.\n 3.5]",[2]\n[-4.75e+00  0.],[1]\n',
    "python cells": "state;action\n[0.5, -1.25];0\n(np.float32(2.0), np.float32(3.5));2\n"
    "array([[-4.75,  0.  ]], dtype=float32);1\n",
    "dict cells": 'obs\taction\n{"x_dot": -1.25, "x": 0.5}\t0\n{"x": 2, "x_dot": 3.5}\t2\n'
    "{'x': np.float64(-4.75), 'x_dot': array(0., dtype=float32)}\t1\n",
    "one-hot": "x,x_dot,action\n0.5,-1.25,[1 0 0]\n2,3.5,[0. 0. 1.]\n-4.75,0,[False True False]",
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_the_way_a_table_was_saved_makes_no_difference(load, text):
    assert_clean(load(text))


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
@pytest.mark.parametrize(
    "header", ["", "x x_dot action", "x,x_dot,action", "Mine\nx, x_dot, action"]
)
def test_savetxt(tmp_path, delimiter, header):
    rows = np.column_stack([FEATURES, ACTIONS])
    np.savetxt(tmp_path / "a.txt", rows, delimiter=delimiter, header=header, footer="The end")
    assert_clean(load_demonstrations(tmp_path / "a.txt", NAMED))


FAULTS = {
    "nan": (CLEAN.replace("3.5", "nan"), "1 row: 3 .1 in column x_dot"),
    "overflow": (CLEAN.replace("3.5", "1e999"), "row 3, column x_dot: '1e999'"),
    "empty cell": (CLEAN.replace("3.5", ""), "1 row: 3 .1 in column x_dot"),
    "error cell": (CLEAN.replace("-4.75", "#N/A"), "1 row: 4 .1 in column x"),
    "after empty rows": ("Title\n\n" + CLEAN + "\n1,a,0\n", "row 8, column x_dot: 'a'"),
    "far down": (CLEAN + BARE * 400 + "1,a,0\n", "row 1205, column x_dot: 'a'"),
    "fractional action": (CLEAN + "1,1,0.5\n", "row 5, column action: '0.5' is not an action"),
    "action too high": (CLEAN + "1,1,7\n", "row 5, column action: '7'.* from 0 to 2"),
    "unknown action": (CLEAN + "1,1,up\n", "row 5, column action: 'up'.*left, stay, right"),
    "cut off": (CLEAN + "1,1", "row 5 ends in column 2, and the table in column 3"),
    "first row cut off": ("x,x_dot,action\n1,1\n" + BARE, "row 2 ends in column 2"),
    "bare first row cut off": ("0.5\n" + BARE, "row 1|no header and 1 columns"),
    "slipped": ("x,x_dot,action,why\n1,1,1,\n1,1,2,1,\n", "row 3 ends in column 5"),
    "all too long": (
        "x,x_dot,action\n1,1,2,1\n",
        "row 2 ends in column 4, and the table in column 3",
    ),
    "open quote": ('x,x_dot,action,why\n1,1,1,"a\n2,2,2,b\n', "row 2 cannot be split"),
    "step above header": ("1,1,1\n" + CLEAN, "row 1 looks like a step"),
    "second header": (CLEAN + CLEAN, "row 5, column x: 'x'"),
    "two marks": ("x;x_dot;action\n1.234;0,5;1\n", "'0,5' in row 2 and '1.234' in row 2"),
    "maybe thousands": ('x,x_dot,action\n"1,234",5,1\n', "'1,234' in row 2, so it is unclear"),
    "twice": ("x,X,x_dot,action\n1,2,3,0\n", "column 1 and column 2.*--columns x=1"),
    "too few": ("x,action\n1,0\n", "no column called x_dot.*1 for features, and world has 2"),
    "other names": ("a,b,action\n" + BARE, "no column called x, x_dot.*--columns"),
    "no action": ("x,x_dot,move\n" + BARE, "--columns action=COLUMN"),
    "bare and wide": ("1.5,2,3,0\n", "no header and 4 columns.*--columns"),
    "header or step": ("0,1,2\n" + BARE, "Its columns are: 0, 1, 2.*--columns"),
    "no episode": ("episode,x,x_dot,action\n1,1,1,1\n,1,1,1\n", "row 3, column episode: No value"),
    "commented out?": ("episode,x,x_dot,action\n1,1,1,1\n# 1,1,1,1\n", "row 3 is a whole step"),
    "only final states": ("is_first,is_last,x,x_dot,action\n1,1,0,0,\n", "holds no steps"),
    "empty": ("", "holds no steps"),
    "header alone": ("x,x_dot,action\n\n", "holds no steps"),
    "prose": ("Dear reader\n", "no table of steps"),
    "utf-16": (CLEAN.encode("utf-16"), "not UTF-8"),
    "utf-16 without a mark": (CLEAN.encode("utf-16-le"), "not UTF-8"),
    "latin-1": (CLEAN.replace("3.5", "3°").encode("latin-1"), "row 3, column x_dot.*not UTF-8"),
    "two units": ("x,x_dot,action\n1 m,1,1\n2 km,1,1\n", "row 3, column x: '2 km'.*'1 m'"),
    "a unit far down": (CLEAN + BARE * 400 + "1%,1,1\n", "row 1205, column x: '1%' is not written"),
    "no unit far down": ("x,x_dot,action\n" + "1%,1,1\n" * 500 + BARE, "row 502, column x: '0.5'"),
    "time of day": ("x,x_dot,action\n3 PM,1,1\n", "row 2, column x: '3 PM'"),
    "two units of one name": ("x (m),x (ft),x_dot,action\n1,3,1,1\n", "column 1 and column 2"),
    "a subtotal": (CLEAN + "Total,2,1\n" + BARE, "row 5, column x: 'Total'"),
    "shortened": ("obs,action\n[1 ... 2],1\n", "row 2, column obs: NumPy shortened"),
    "too long an array": (
        "obs,action\n[1 2],1\n[1 2 3],1\n",
        "row 3, column obs.*3 values. Give 2",
    ),
    "half an array": ("obs,action\n[1 2,1\n", "row 2, column obs: .* is cut off"),
    "another dict": ("obs,action\n{'x': 1},1\n", "row 2, column obs: .*lack 'x_dot'"),
}


@pytest.mark.parametrize(("text", "message"), FAULTS.values(), ids=FAULTS)
def test_a_fault_names_its_place(load, text, message):
    with pytest.raises(ShailError, match=rf"mine\.csv.*({message})"):
        load(text)


@pytest.mark.parametrize("cell", ["1,234.5", "1.234,5", "1\xa0234,5", "1'234.5", "$1,234.50"])
def test_thousands_marks_that_are_clear(load, cell):
    assert load(f'x,x_dot,action\n"{cell}","7,000,000",0\n').features.tolist() == [[1234.5, 7e6]]


def test_unnamed_features_go_in_order_and_the_mapping_is_told(load):
    notes = []
    text = each_line(CLEAN, lambda line: f",{line},reward" if "x" in line else f"7,{line},1")
    assert_clean(load(text, UNNAMED, note=notes.append))
    assert [note.split(": ")[-1] for note in notes] == ["obs0=x, obs1=x_dot"]


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("a,b,c,action", "3 for features, and world has 2.*--columns"),
        ("obs0,obs1,obs2,action", "has 3 features, and world has 2"),
        ("obs1,obs2,reward,action", "no column called obs0.*--columns"),
    ],
)
def test_unnamed_features_are_never_guessed(load, header, message):
    with pytest.raises(ShailError, match=message):
        load(f"{header}\n1,1,1,1\n", UNNAMED)


def test_files_of_one_load_share_their_mapping(tmp_path):
    (tmp_path / "1.csv").write_text(CLEAN)
    (tmp_path / "2.csv").write_text(SAME["order"])
    assert load_demonstrations(tmp_path, UNNAMED).features.tolist() == FEATURES * 2


@pytest.mark.parametrize(
    "columns", ["P, v,move", "4,2,1", "x_dot=v,x=p,action=move", "p,v,action=1", ["p", "v", "move"]]
)
def test_columns_can_be_chosen(load, columns):
    assert_clean(load("move,v,junk,p\n0,-1.25,9,0.5\n2,3.5,9,2\n1,0,9,-4.75\n", columns=columns))


def test_columns_of_a_bare_table_can_be_chosen(load):
    assert_clean(load(SAME["order"].partition("\n")[2], columns="3,2,1"))


@pytest.mark.parametrize(
    ("columns", "message"),
    [("x", "lists 1 columns"), ("x,v", "'v'"), ("x,x", "repeated"), ("y=x", "name in --columns")],
)
def test_a_bad_choice_of_columns_is_refused(load, columns, message):
    with pytest.raises(ShailError, match=message):
        load(CLEAN, columns=columns)


def test_names_that_differ_only_in_underscores_stay_apart(load):
    demos = load("p11,p1_1,action\n1,2,0\n", simulator("p1_1", "p11"))
    assert demos.features.tolist() == [[2, 1]]


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("episode", ["mon", "mon", "tue", "mon"]),
        ("is_last", ["0", "1", "1", "0"]),
        ("episode_start", ["1", "0", "1", "1"]),
        ("terminated,truncated", ["False,False", "True,True", "False,True", "False,False"]),
    ],
)
def test_episode_boundaries(load, names, cells):
    demos = load(f"x,x_dot,action,{names}\n" + "".join(f"1,1,1,{cell}\n" for cell in cells))
    assert demos.episodes.tolist() == [0, 0, 1, 2]


def test_a_label_may_start_with_a_hash(load):
    rows = "".join(f"{label},1,1,1\n" for label in ("first", "# 2", "# 2", "third"))
    assert load("episode,x,x_dot,action\n" + rows).episodes.tolist() == [0, 1, 1, 2]


def test_the_final_rows_of_rlds_are_no_pairs(load):
    notes, header = [], "x,x_dot,action,is_first,is_last\n"
    rows = "0.5,-1.25,0,1,0\n2,3.5,2,0,0\n9,9,,0,1\n-4.75,0,1,1,0\n9,9,-1,0,1\n"
    assert_clean(demos := load(header + rows, note=notes.append))
    assert (demos.episodes.tolist(), demos.origin(2)[-5:]) == ([0, 0, 1], "row 5")
    assert notes[0].endswith("are no pairs: 2")


def test_a_table_is_matched_like_an_earlier_one(load):
    earlier = load(CLEAN, UNNAMED)
    assert_clean(load(SAME["order"], UNNAMED, like=earlier))
    assert_clean(load("obs0,obs1,action\n" + BARE, UNNAMED, like=earlier))
    with pytest.raises(ShailError, match="x_dot is not where it was"):
        load("x_dot,speed,action\n" + BARE, UNNAMED, like=earlier)
    renamed = CLEAN.replace("action", "move")
    assert_clean(load(renamed, like=load(renamed, columns="action=move")))


def test_the_keys_of_a_dict_name_its_columns_and_so_do_their_places(load):
    sim = simulator(*(Feature(n, alias=f"obs{i}", path=(n,)) for i, n in enumerate(["x", "x_dot"])))
    for text in SAME["order"], "obs0,obs1,action\n" + BARE, "a,b,action\n" + BARE:
        assert_clean(load(text, sim))
    with pytest.raises(ShailError, match="no column called x, x_dot"):
        load("x_dot_m,x_m,action\n" + BARE, sim)


def test_masks_are_refused_by_a_simulator_that_has_none(load):
    sim, header = simulator("x", legal=False), "x,action,action_mask_0,legal_1,legal_2\n1,0,1,1,1\n"
    assert len(load(header, sim)) == 1
    with pytest.raises(ShailError, match="row 3 has illegal actions, and world never says"):
        load(header + "1,0,1,0,1\n", sim)


def test_a_file_that_is_named_twice_is_read_once(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN)
    (tmp_path / "latest.csv").symlink_to("a.csv")
    assert_clean(load_demonstrations([tmp_path, tmp_path / "a.csv"], NAMED))


def test_actions_keep_the_numbers_of_the_environment(load):
    sim = simulator("x", actions=tuple("abcde"), first_action=-1)
    assert load("x,action\n1,-1\n1,e\n1,2\n", sim).actions.tolist() == [-1, 3, 2]


def test_categories_go_by_name(load):
    demos = load("zone,wait,action\nsouth,1,0\n North,True,1\n", ZONES)
    assert demos.features.tolist() == [[1, 1], [0, 1]]
    with pytest.raises(ShailError, match=r"mine\.csv, row 3, column zone: .*'west'.*north, south"):
        load("zone,wait,action\nsouth,1,0\nwest,2,1\n", ZONES)


def test_a_category_named_like_a_number_is_not_its_code(load):
    sim = simulator(Feature("seats", "CATEGORICAL", categories=("1", "2", "more")))
    assert load("seats,action\n1,0\n2.0,0\nmore,0\n", sim).features.ravel().tolist() == [0, 1, 2]
    with pytest.raises(ShailError, match="Unknown category of seats '0'"):
        load("seats,action\n0,0\n", sim)


def test_legal_actions(load):
    header = "x,x_dot,action,legal_right,Legal_0,legal_stay\n"
    assert load(header + "1,1,0,0,TRUE,1.0\n").legal.tolist() == [[True, True, False]]
    with pytest.raises(ShailError, match=r"mine\.csv, row 3: the action 2 was illegal"):
        load(header + "1,1,0,0,1,1\n1,1,2,0,1,1\n")
    with pytest.raises(ShailError, match="no column legal_1 or legal_stay"):
        load("x,x_dot,action,legal_0,legal_2\n1,1,0,1,1\n")


def test_a_folder_is_read_in_natural_order_with_its_episodes_apart(tmp_path):
    (tmp_path / "later").mkdir()
    for name, x in ("day10.csv", 2), ("day2.TSV", 1), ("later/a.csv", 3), (".day1.csv", 9):
        (tmp_path / name).write_text(f"episode,x,x_dot,action\n0,{x},0,1\n")
    (tmp_path / "notes.txt").write_text("Sunny")
    notes = []
    demos = load_demonstrations(tmp_path, NAMED, note=notes.append)
    assert (demos.features[:, 0].tolist(), demos.episodes.tolist()) == ([1, 2, 3], [0, 1, 2])
    assert demos[1:].origin(0) == f"{tmp_path / 'day10.csv'}, row 2"
    assert notes == [f"Not read in {tmp_path}: notes.txt"]


def test_what_cannot_be_read_says_why(tmp_path):
    with pytest.raises(ShailError, match="holds no demonstrations"):
        load_demonstrations(tmp_path, NAMED)
    with pytest.raises(ShailError, match=r"gone\.csv: No such file"):
        load_demonstrations(tmp_path / "gone.csv", NAMED)
    for name, cause in ("a.pkl", "pickle"), ("a.json", "does not read"):
        (tmp_path / name).touch()
        with pytest.raises(ShailError, match=cause):
            load_demonstrations(tmp_path / name, NAMED)


@pytest.mark.parametrize(
    ("module", "limit"),
    [
        (limits, "MOST_PAIRS"),
        (limits, "MOST_VALUES"),
        (limits, "MOST_BYTES"),
        (text_files, "MOST_LINE_LENGTH"),
    ],
)
def test_limits(load, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(ShailError, match=r"limit of 2 |line of 2 "):
        load(CLEAN)


@given(
    numbers=arrays(float, 6, elements=st.floats(allow_nan=False, allow_infinity=False)),
    names=st.lists(st.text("aA=+-@'1.,;\"# é", min_size=1), min_size=3, max_size=3, unique=True),
)
def test_what_is_saved_loads_exactly_and_stays_text(tmp_path_factory, numbers, names):
    names[0] += "a"  # Whole numbers alone would be written as numbers.
    names = tuple(dict.fromkeys(names))
    sim = simulator(Feature("kind", "CATEGORICAL", categories=names), "x", first_action=-1)
    features = np.column_stack([np.arange(6) % len(names), numbers])
    legal = np.tile(np.eye(3), (2, 1))
    demos = Demonstrations(features, [-1, 0, 1] * 2, [0, 0, 1, 1, 1, 2], legal=legal)
    path = tmp_path_factory.mktemp("saved") / "a.csv"
    demos.save(path, sim.environment)
    loaded = load_demonstrations(path, sim)
    for name in "features", "actions", "episodes", "legal":
        np.testing.assert_array_equal(getattr(loaded, name), getattr(demos, name))
    for line in path.read_text("utf-8").splitlines():
        assert line.partition(",")[2].lstrip('"')[0] in "'aAék"


@given(text=st.text('x_dotacin,;\t "#\n01.-', max_size=60), header=st.booleans())
def test_any_text_loads_or_is_refused_with_a_message(tmp_path_factory, text, header):
    path = tmp_path_factory.mktemp("any") / "a.csv"
    path.write_text(CLEAN * header + text)
    try:
        outcome = load_demonstrations(path, NAMED).origin(0)
    except ShailError as error:
        outcome = str(error)
    assert "a.csv" in outcome
