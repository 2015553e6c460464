"""The bridge to dm_env_rpc, against a server that passes that package's own compliance suite."""

import json
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from dm_env_rpc.v1 import compliance, connection, tensor_utils
from dm_env_rpc.v1 import dm_env_rpc_pb2 as dm

import shail
from mock_dm_server import Catch, action_spec, serving
from shail import conformance
from shail_protocol.episodes import RUNNING, TERMINATED, TRUNCATED
from shail_protocol.errors import ShailError
from shail_protocol.plugins import imports_code
from shail_simulator.adapters import dm as bridge
from shail_simulator.catalog import find_builders
from shail_simulator.server import start_server

SEEDED = {"reset.seed": "SEED"}


class Connected:
    """What the compliance suite needs: a connection, and a world on our server."""

    connection = world_name = specs = None
    required_world_settings = property(lambda self: {})
    invalid_world_settings = invalid_join_settings = property(
        lambda self: {"colour": tensor_utils.pack_tensor(1)}
    )
    has_multiple_world_support = True

    def setUp(self):
        super().setUp()
        address = self.enterContext(serving(Catch()))
        self.connection = self.enterContext(connection.create_secure_channel_and_connect(address))
        self.world_name = self.connection.send(dm.CreateWorldRequest()).world_name

    def join(self):
        return self.connection.send(dm.JoinWorldRequest(world_name=self.world_name)).specs


class TestCreateDestroyWorld(Connected, compliance.CreateDestroyWorld):
    pass


class TestJoinLeaveWorld(Connected, compliance.JoinLeaveWorld):
    pass


class TestResetWorld(Connected, compliance.ResetWorld):
    pass


class TestReset(Connected, compliance.Reset):
    join_world = Connected.join


class TestStep(Connected, compliance.Step):
    def setUp(self):
        super().setUp()
        self.specs = self.join()


@contextmanager
def bridged(catch, options=SEEDED):
    with serving(catch) as address:
        running = start_server(find_builders([f"dm:{address}"], options))
        try:
            with shail.connect(f"dm:{address}", running.address) as sim:
                yield sim
        finally:
            running.server.stop(0).wait()


def episodes(sim, count=1):
    return sim.episodes(np.arange(count, dtype=np.uint64), ["features", "reward", "terminated"])


def test_specs_become_features_signals_and_actions():
    with bridged(Catch()) as sim:
        environment = sim.environment
    assert environment.feature_names == ["ball_place_0", "ball_place_1", "paddle"]
    assert environment.signal_names == ["reward", "terminated"]
    assert (environment.actions, environment.first_action) == (("-1", "0", "1"), -1)
    assert (environment.open_ended, environment.horizon) == (True, 100_000)
    assert [option.default_value for option in environment.options] == [""]
    assert imports_code(environment.name), "A run folder alone must not cause a connection."


def test_every_numeric_action_is_sent():
    look = dm.TensorSpec(name="look", dtype=dm.FLOAT, shape=[2])
    fire, say = dm.TensorSpec(name="fire", dtype=dm.BOOL), dm.TensorSpec(name="a", dtype=dm.STRING)
    catch = Catch(actions=[look, action_spec(), say, fire, dm.TensorSpec(name="n", dtype=dm.INT32)])
    with bridged(catch) as sim, sim.play() as stream:
        stream.reset(episodes(sim))
        stream.step(np.array([[0.5, -7, 0, 1, 5000]]))
    assert [(part.name, part.kind) for part in sim.environment.action_parts] == [
        ("look0", "REAL"), ("look1", "REAL"), ("move", "CHOICE"), ("fire", "CHOICE"), ("n", "WHOLE")
    ]  # fmt: skip
    np.testing.assert_equal(catch.sent, {"look": [0.5, -7], "move": -1, "fire": True, "n": 5000})


def test_uids_may_differ_from_world_to_world():
    def last_step(catch):
        with bridged(catch) as sim, sim.play() as stream:
            stream.reset(episodes(sim, 1))
            return stream.step(np.array([2])).columns

    np.testing.assert_equal(last_step(Catch(shifting=True)), last_step(Catch()))


def test_options_choose_the_action_and_the_features():
    catch = Catch(actions=[action_spec("look", dm.FLOAT), action_spec()])
    with bridged(catch, {"action": "move", "features": "ball.place"}) as sim:
        assert sim.environment.feature_names == ["ball_place_0", "ball_place_1"]
        assert sim.environment.signal_names == ["paddle", "reward", "terminated"]
        with sim.play() as stream:
            stream.reset(sim.episodes(np.zeros(1, np.uint64), ["paddle"]))
            assert stream.step(np.array([0])).columns["paddle"].tolist() == [-1]


@pytest.mark.parametrize(
    ("state", "ending"), [(dm.TERMINATED, TERMINATED), (dm.INTERRUPTED, TRUNCATED)]
)
def test_an_episode_is_the_servers_own(state, ending):
    catch = Catch(ending=state)
    with bridged(catch, {"create.height": "2"}) as sim, sim.play() as stream:
        [[ball, *rest]] = stream.reset(episodes(sim)).columns["features"]
        first, last = stream.step(np.array([2])), stream.step(np.array([2]))
        assert not catch.worlds
    assert rest == [2, 0]
    assert (first.endings.item(), last.endings.item()) == (RUNNING, ending)
    assert last.columns["features"].tolist() == [[ball, 0, 2]]
    assert last.columns["reward"].item() == -abs(ball - 2)
    assert last.columns["terminated"].item() == (ending == TERMINATED)


def test_the_bridge_keeps_our_protocol(monkeypatch):
    monkeypatch.setattr(conformance.speed, "SECONDS", 0.01)
    with bridged(Catch(), SEEDED | {"max_batch": "4"}) as sim:
        [checked] = conformance.check(sim.client.address)
    assert [found for found in checked.findings if found.status not in ("ok", "skipped")] == []


def test_a_server_with_room_for_one_world_survives_dropped_episodes():
    with bridged(Catch(most_worlds=1)) as sim:
        for _ in range(5):
            with sim.play() as stream:
                assert stream.reset(episodes(sim)).endings.item() == RUNNING


def test_a_named_world_is_joined_and_left_standing():
    catch = Catch(most_worlds=1)
    catch.worlds["mine"] = {"height": 7}
    with bridged(catch, {"world": "mine", "max_batch": "4"}) as sim:
        assert sim.environment.max_batch == 1, "Its episodes would share that world."
        assert len(sim.demonstrate(7, lambda features, legal: [0] * len(features))) == 7
    assert list(catch.worlds) == ["mine"]


def test_the_command_trains_against_it_and_leaves_no_world(cli, tmp_path):
    (tmp_path / "mine.csv").write_text(
        "ball_place_0,ball_place_1,paddle,action\n3,4,0,1\n3,3,1,1\n"
    )
    catch = Catch(most_worlds=1)
    with serving(catch) as address:
        flags = "--demos mine.csv --env-option reset.seed=SEED --eval-episodes 12 --max-steps 1000"
        flags += " --env-option max_episode_steps=9 --policy linear --updates-per-step 0"
        done = cli("train", f"dm:{address}", *flags.split(), "-o", "run", "--json")
        assert "--env dm:" in cli("evaluate", "run", fails=True).stderr
    results = json.loads(done.stdout)["results"]
    assert results["policy"]["score"] > results["il"]["score"] + 1
    assert not catch.worlds


@pytest.mark.parametrize(
    ("catch", "options", "words"),
    [
        (Catch(actions=[dm.TensorSpec(name="say", dtype=dm.STRING)]), {}, "made of numbers"),
        (Catch(), {"action": "mvoe"}, "Did you mean 'move'"),
        (Catch(), {"features": "caption"}, "Unknown observation 'caption'"),
        (Catch(), {"height": "3"}, "create.KEY"),
        (Catch(), {"create.colour": "red"}, "refused create_world: Unknown settings"),
        (Catch(), {"world": "none"}, "refused join_world"),
        (Catch(), {"max_batch": "many"}, "whole number"),
    ],
)
def test_what_cannot_be_bridged_is_explained(catch, options, words, monkeypatch):
    monkeypatch.setattr(bridge, "_SECONDS_TO_FREE_A_WORLD", 0)
    with pytest.raises(ShailError, match=words), bridged(catch, options):
        pass
    assert not catch.worlds


def test_a_client_cannot_send_text_to_the_remote_server():
    with bridged(Catch(), {"create.height": "4"}) as sim:
        name, address = sim.environment.name, sim.client.address
        for options in {"create.height": "a/path"}, {"world": "theirs"}:
            with pytest.raises(ShailError, match=r"shail serve|Unknown option"):
                shail.connect(name, address, options=options)


def test_a_server_that_goes_away_is_named():
    catch = Catch()
    with bridged(catch) as sim, sim.play() as stream:
        stream.reset(episodes(sim))
        catch.server.stop(0).wait()
        with pytest.raises(ShailError, match=r"dm_env_rpc server at 127.0.0.1:\d+ gave no answer"):
            stream.step(np.array([0]))


def test_a_name_with_no_port_and_a_missing_extra_are_explained(monkeypatch):
    with pytest.raises(ShailError, match="Write dm:HOST:PORT"):
        find_builders(["dm:localhost"], {})
    monkeypatch.setitem(sys.modules, "shail_simulator.adapters.dm", None)
    with pytest.raises(ShailError, match=r"shail\[dm-env-rpc\]"):
        find_builders(["dm:127.0.0.1:1"], {})
