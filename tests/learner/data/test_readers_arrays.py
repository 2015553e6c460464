"""`.npz` files, Minari's datasets and imitation's trajectories, built here in their layouts."""

import io
import json
import sys

import h5py
import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from test_action_parts import CAR, CAR_TUPLE, CAR_VALUES, STICK, TORQUE
from test_readers import NAMED, UNNAMED, ZONES, simulator

from shail import ShailError, load_demonstrations
from shail_protocol.environment import Feature

BOX = {"type": "Box", "shape": [2]}
CHASE = simulator(
    *(Feature(f"pos{n}", alias=f"obs{n}", path=("pos",)) for n in (0, 1)),
    Feature("goal", alias="obs2", path=("goal",)),
)


def make_episodes(lengths=(5, 40, 200), extra=1):
    rng = np.random.default_rng(0)
    return [(rng.random((n + extra, 2), np.float32), rng.integers(3, size=n)) for n in lengths]


def assert_holds(demos, episodes):
    lengths = [len(actions) for _, actions in episodes]
    states = np.concatenate([obs[: len(actions)] for obs, actions in episodes])
    np.testing.assert_array_equal(demos.features, states)
    np.testing.assert_array_equal(demos.actions, np.concatenate([acts for _, acts in episodes]))
    assert np.bincount(demos.episodes).tolist() == lengths


@pytest.fixture
def load(tmp_path):
    def load(sim=NAMED, **arrays):
        np.savez(tmp_path / "mine.npz", **arrays)
        return load_demonstrations(tmp_path / "mine.npz", sim)

    return load


def marks(*places):
    return np.isin(np.arange(245), places)


@pytest.mark.parametrize("extra", [0, 1])
@pytest.mark.parametrize(
    ("keys", "boundaries"),
    [
        (("obs", "actions"), {"episode_starts": marks(0, 5, 45)}),
        (("observations", "actions"), {"terminals": marks(4, 44), "timeouts": marks(44, 244)}),
        (("obs", "acts"), {"dones": marks(4, 44) * 1.0}),
        (("Obs", "Acts"), {"episode": np.repeat([7, 3, 9], [5, 40, 200])}),
        (("obs", "acts"), {"indices": [5, 45], "terminal": [1, 0, 1], "infos": [{}] * 245}),
    ],
)
def test_npz_with_the_usual_keys(load, keys, boundaries, extra):
    episodes = make_episodes(extra=extra)
    obs, actions = map(np.concatenate, zip(*episodes, strict=True))
    assert_holds(load(**{keys[0]: obs, keys[1]: actions[:, None]}, **boundaries), episodes)


@pytest.mark.parametrize("first", range(3))
def test_npz_with_several_episode_labels_takes_the_first_as_a_table_does(load, first):
    chosen, *others = ("episode", "episodes", "episode_id", "episode_ids")[first:]
    labels = {key: [0, 0, 0] for key in others} | {chosen: [4, 4, 5]}
    assert load(obs=np.zeros((3, 2)), actions=[0, 1, 2], **labels).episodes.tolist() == [0, 0, 1]


def test_npz_with_stacked_episodes(load):
    episodes = make_episodes([4, 4, 4])
    obs, actions = map(np.stack, zip(*episodes, strict=True))
    assert_holds(load(obs=obs, actions=actions), episodes)


@pytest.mark.parametrize("turn", [lambda a: a, np.transpose], ids=["steps first", "steps second"])
@pytest.mark.parametrize(
    ("key", "flags"),
    [
        ("episode_starts", [[1, 1], [0, 0], [1, 0], [0, 0]]),
        ("episode", [[0, 0], [0, 0], [1, 0], [1, 0]]),
        ("dones", [[0, 0], [1, 0], [0, 0], [1, 1]]),
    ],
)
def test_npz_flags_say_which_axis_is_time(load, key, flags, turn):
    steps = turn(np.arange(8).reshape(2, 4).T)
    obs, actions = np.stack([steps, -steps], axis=-1), steps[..., None] % 3
    demos = load(obs=obs, actions=actions, **{key: turn(flags)})
    assert demos.features[:, 0].tolist() == list(range(8))
    assert demos.actions.tolist() == [n % 3 for n in range(8)]
    assert demos.episodes.tolist() == [0, 0, 1, 1, 2, 2, 2, 2]


def test_npz_of_environments_that_stop_in_the_middle_of_episodes(load):
    obs, dones = np.arange(12).reshape(3, 2, 2), [[0, 0], [1, 0], [0, 0]]
    demos = load(obs=obs, actions=np.ones((3, 2)), dones=dones)
    assert demos.features[:, 0].tolist() == [0, 4, 8, 2, 6, 10]
    assert demos.episodes.tolist() == [0, 0, 1, 2, 2, 2]
    assert demos.origin(4).endswith("environment 1, step 1")
    assert load(obs=obs, actions=np.ones((2, 2))).features[:, 0].tolist() == [0, 4, 2, 6]


def test_npz_from_rlds_loses_only_its_padding(load):
    flags = {"is_first": [1, 0, 0, 1, 0], "is_last": [0, 0, 1, 0, 1]}
    demos = load(observation=np.arange(10).reshape(5, 2), action=[1, 2, -1, 0, -1], **flags)
    assert (demos.features[:, 0].tolist(), demos.actions.tolist()) == ([0, 2, 6], [1, 2, 0])
    assert (demos.episodes.tolist(), demos.origin(2)[-7:]) == ([0, 0, 1], "index 3")


@pytest.mark.parametrize(
    "arrays",
    [
        {"goal": [3, 6], "pos": [[1, 2], [4, 5]]},
        {"obs/goal": [[3], [6]], "obs/pos": [[1, 2], [4, 5]]},
        {"obs2": [3, 6], "obs1": [2, 5], "obs0": [1, 4]},
        {"obs": np.array([(3, (1, 2)), (6, (4, 5))], [("goal", "f4"), ("pos", "f4", 2)])},
    ],
)
def test_npz_features_go_by_name(load, arrays):
    assert load(CHASE, actions=[0, 1], **arrays).features.tolist() == [[1, 2, 3], [4, 5, 6]]


def test_npz_with_actions_of_several_parts(load):
    parts = {"horn": [0, 7], "gear": ["high", "low"], "actions.steer": [[0.5, -1], [0, 0.25]]}
    for arrays in parts, {"actions": CAR_VALUES}, {"actions": [CAR_VALUES]}:
        obs = np.ones((*np.shape(arrays.get("actions", CAR_VALUES))[:-1], 1))
        assert load(CAR, obs=obs, **arrays).actions.tolist() == CAR_VALUES
    assert load(TORQUE, obs=[1, 2], actions=[0.25, 0]).actions.tolist() == [[0.25], [0]]
    for actions, message in (
        ([[0, 0], [0, 1.5]], r"index 1: action1 is 1\.5.* from -1 to 1"),
        ([[0, 0], [np.inf, 0]], "index 1: 'inf' is not a finite"),
        ([[0, 0, 0]] * 2, "index 0 has an action of 3 values. Give 2"),
    ):
        with pytest.raises(ShailError, match=rf"mine\.npz, {message}"):
            load(STICK, obs=[1, 2], actions=actions)


def test_npz_with_names_and_masks(load):
    obs, mask = [["south", "1.5"], ["north", "2"]], [[1, 0, 0], [0, 1, 1]]
    demos = load(ZONES, obs=obs, actions=["left", "right"], action_mask=mask)
    assert (demos.features.tolist(), demos.actions.tolist()) == ([[1, 1.5], [0, 2]], [0, 2])
    np.testing.assert_array_equal(demos.legal, mask)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"obs": None, "obz": [1]}, "keys: actions, obz. Expected .*obs, observations"),
        ({"obs": np.ones((5, 2))}, "5 observations for 3 actions in episode 0"),
        (
            {"obs": np.ones((4, 2)), "dones": [1, 0, 1]},
            "4 observations for 3 actions in 2 episodes",
        ),
        ({"obs": np.ones((3, 4))}, "4 features, and world has 2"),
        ({"obs": [[1, 1], [1, np.nan], [1, 1]]}, "index 1, feature x_dot: 'nan'"),
        ({"actions": [0, 1, 0.5]}, "index 2: '0.5' is not an action"),
        ({"actions": np.eye(3) / 2}, "an action of 3 values. Give 1"),
        ({"actions": []}, "holds no steps"),
        ({"dones": [0, 1]}, "dones has 2 values for 3 actions"),
        ({"episode_starts": [0, 1, 2]}, r"episode_starts\[2\]"),
        ({"legal": [[1, 1, 1], [1, 0, 1], [1, 1, 1]]}, "index 1: the action 1 was illegal"),
        ({"legal": np.ones((3, 2))}, "2 flags for legal actions"),
    ],
)
def test_npz_faults(load, change, message):
    arrays = {"obs": np.ones((3, 2)), "actions": [0, 1, 2]} | change
    with pytest.raises(ShailError, match=rf"mine\.npz.*{message}"):
        load(**{key: value for key, value in arrays.items() if value is not None})


class Folder:
    """Unpickling one makes a folder."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.mkdir, ()


def test_nothing_is_unpickled(load, tmp_path):
    with pytest.raises(ShailError, match="obs holds pickled objects"):
        load(obs=np.array([Folder(tmp_path / "made")]), actions=[0])
    assert not (tmp_path / "made").exists()


def write_minari(folder, layout, episodes, space=BOX, masks=None, action_space=BOX):
    """Observations and actions are an array, or a dictionary of them."""
    (data := folder / "data").mkdir(parents=True)
    metadata = {
        "total_steps": sum(len(arrow(actions)) for _, actions in episodes),
        "observation_space": json.dumps(space),
        "action_space": json.dumps(action_space),
    }
    (data / "metadata.json").write_text(json.dumps(metadata))
    for number, (obs, actions) in enumerate(episodes):
        write = write_hdf5_episode if layout == "hdf5" else write_arrow_episode
        write(data, number, obs, actions, masks and masks[number])
    return folder


def write_hdf5_episode(data, number, obs, actions, mask):
    with h5py.File(data / "main_data.hdf5", "a") as file:
        group = file.create_group(f"episode_{number}")
        for top, values in ("observations", obs), ("actions", actions):
            for key, part in values.items() if isinstance(values, dict) else [("", values)]:
                group[f"{top}/{f'_index_{key}' if key.isdigit() else key}".strip("/")] = part
        if mask is not None:
            group["infos/action_mask"] = mask


def arrow(values):
    if isinstance(values, dict):
        return pa.StructArray.from_arrays(list(map(arrow, values.values())), list(values))
    if (values := np.asarray(values)).ndim == 1:
        return pa.array(values)
    return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])


def write_arrow_episode(data, number, obs, actions, mask):
    columns = {
        "observations": arrow(obs),
        "actions": pa.concat_arrays([acts := arrow(actions), acts[:1]]),
    }
    table = pa.table(columns | ({} if mask is None else {"infos": arrow({"action_mask": mask})}))
    (data / str(number)).mkdir()
    with pa.ipc.new_file(str(data / str(number) / "part-0.arrow"), table.schema) as file:
        file.write(table)


def write_imitation(folder, episodes):
    folder.mkdir()
    (folder / "dataset_info.json").write_text("{}")
    names = ["data-00000-of-00002.arrow", "data-00001-of-00002.arrow"]
    (folder / "state.json").write_text(
        json.dumps({"_data_files": [{"filename": n} for n in names]})
    )
    for name, some in zip(names, (episodes[:2], episodes[2:]), strict=True):
        table = pa.Table.from_pylist([{"obs": o.tolist(), "acts": a.tolist()} for o, a in some])
        with pa.ipc.new_stream(str(folder / name), table.schema) as file:
            file.write(table)
    return folder


def write(folder, layout, episodes):
    if layout == "imitation":
        return write_imitation(folder / layout, episodes)
    return write_minari(folder / layout, layout, episodes)


@pytest.mark.parametrize("layout", ["hdf5", "arrow", "imitation"])
def test_datasets_keep_their_episodes_in_order(tmp_path, layout):
    episodes = make_episodes([5, 40, 200, *range(1, 10)])
    demos = load_demonstrations(write(tmp_path, layout, episodes), UNNAMED)
    assert_holds(demos, episodes)
    assert demos.origin(47).endswith("episode 2, step 2")
    assert_holds(load_demonstrations(tmp_path, UNNAMED), episodes)


@pytest.mark.parametrize("layout", ["hdf5", "imitation"])
def test_the_final_observation_is_optional_and_no_more_is_allowed(tmp_path, layout):
    episodes = make_episodes()
    episodes[0] = episodes[0][0][:-1], episodes[0][1]
    assert_holds(load_demonstrations(write(tmp_path, layout, episodes), NAMED), episodes)
    episodes[1] = episodes[1][0], episodes[1][1][:-1]
    (tmp_path / "bad").mkdir()
    with pytest.raises(ShailError, match="episode 1 has 41 observations for 39 actions"):
        load_demonstrations(write(tmp_path / "bad", layout, episodes), NAMED)


@pytest.mark.parametrize("layout", ["hdf5", "arrow"])
def test_minari_with_nested_observations_and_masks(tmp_path, layout):
    sim, cell = simulator("obs0", "obs1", "obs2"), {"type": "Discrete"}
    goal, place, masks = [7, 8, 9], [[1, 2], [3, 4], [5, 6]], [[[1, 0, 0], [0, 1, 1], [0, 0, 0]]]
    for name, subspaces, obs in (
        ("dict", {"z": cell, "a": BOX}, {"a": place, "z": goal}),
        ("tuple", [cell, BOX], {"0": goal, "1": place}),
    ):
        space = {"subspaces": subspaces}
        folder = write_minari(tmp_path / name, layout, [(obs, [0, 2])], space, masks)
        demos = load_demonstrations(folder, sim)
        assert demos.features.tolist() == [[7, 1, 2], [8, 3, 4]]
        np.testing.assert_array_equal(demos.legal, masks[0][:2])


@pytest.mark.parametrize("layout", ["hdf5", "arrow"])
def test_minari_matches_the_keys_of_a_dict_by_name(tmp_path, layout):
    obs = {"goal": [3, 0], "mission": ["go", "go"], "pos": [[1, 2], [0, 0]]}
    space = {"subspaces": {"goal": BOX, "mission": {"type": "Text"}, "pos": BOX}}
    folder = write_minari(tmp_path, layout, [(obs, [1])], space)
    assert load_demonstrations(folder, CHASE).features.tolist() == [[1, 2, 3]]
    other = simulator(*(Feature(name, path=(name,)) for name in ("goal", "x", "y")))
    with pytest.raises(ShailError, match="under goal, pos, and the simulator under goal, x, y"):
        load_demonstrations(folder, other)


@pytest.mark.parametrize("layout", ["hdf5", "arrow"])
def test_minari_with_dict_and_tuple_actions(tmp_path, layout):
    steer, gear, horn = [[0.5, -1], [0, 0.25]], [2, 1], [0, 7]
    for name, sim, actions, subspaces in (
        ("dict", CAR, {"gear": gear, "horn": horn, "steer": steer}, None),
        ("tuple", CAR_TUPLE, {"0": steer, "1": gear, "2": horn}, [BOX] * 3),
    ):
        space = {"subspaces": subspaces or dict.fromkeys(actions, BOX)}
        folder = write_minari(tmp_path / name, layout, [([1, 2, 3], actions)], action_space=space)
        assert load_demonstrations(folder, sim).actions.tolist() == CAR_VALUES


@pytest.mark.parametrize("layout", ["hdf5", "arrow", "imitation"])
def test_datasets_with_real_actions(tmp_path, layout):
    episodes = [(obs[:, :1], obs[1:]) for obs, _ in make_episodes()]
    assert_holds(load_demonstrations(write(tmp_path, layout, episodes), STICK), episodes)
    episodes[1][1][3, 1] = 2
    (tmp_path / "bad").mkdir()
    with pytest.raises(ShailError, match="episode 1, step 3: action1 is 2"):
        load_demonstrations(write(tmp_path / "bad", layout, episodes), STICK)


@pytest.mark.parametrize("layout", ["hdf5", "arrow", "imitation", "npz"])
def test_a_file_cut_short_is_refused(tmp_path, layout):
    if layout == "npz":
        np.savez(tmp_path / "a.npz", obs=np.ones((3, 2)), actions=[0, 1, 2])
    else:
        write(tmp_path, layout, make_episodes())
    file = max(tmp_path.rglob("*.*"), key=lambda file: file.stat().st_size)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(ShailError, match="is damaged"):
        load_demonstrations(tmp_path, NAMED)


def test_a_lost_episode_is_noticed(tmp_path):
    folder = write(tmp_path, "arrow", make_episodes())
    (folder / "data" / "1").rename(tmp_path / "lost")
    with pytest.raises(ShailError, match=r"holds 205 steps, and its metadata\.json says 245"):
        load_demonstrations(folder, NAMED)


def test_a_missing_extra_gets_its_command(tmp_path, monkeypatch):
    folder = write(tmp_path, "hdf5", make_episodes())
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ShailError, match=r"pip install 'shail\[datasets\]'"):
        load_demonstrations(folder / "data" / "main_data.hdf5", NAMED)


@pytest.mark.parametrize("layout", ["hdf5", "arrow"])
def test_minari_images_are_decoded(tmp_path, layout):
    files = []
    for shade in 40, 200, 90:
        Image.new("L", (32, 32), shade).save(file := io.BytesIO(), "JPEG")
        files.append(file.getvalue())
    obs = np.array(files, object)
    if layout == "hdf5":
        obs = np.empty(3, h5py.vlen_dtype(np.uint8))
        obs[:] = [np.frombuffer(file, np.uint8) for file in files]
    write_minari(tmp_path, layout, [(obs, [0, 1])])
    demos = load_demonstrations(tmp_path, simulator(*(f"obs{at}" for at in range(1024))))
    np.testing.assert_allclose(demos.features, np.repeat([[40], [200]], 1024, axis=1), atol=1)
