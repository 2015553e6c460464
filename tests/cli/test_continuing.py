"""What `shail train --from` takes over from a run."""

import numpy as np
import pytest

import shail
from shail import ShailError
from shail_cli.commands.train import train as train_command
from shail_simulator.catalog import find_builders
from shail_simulator.server import start_server

CAR, VANS = "gym:MountainCar-v0", "desk:vans"


@pytest.fixture(scope="module")
def server():
    running = start_server(find_builders([CAR, VANS], {}))
    yield running.address
    running.server.stop(0).wait()


@pytest.fixture
def train(server, tmp_path):
    def train(env, log, name, earlier=None, **flags):
        (tmp_path / "log.csv").write_text(log)
        flags |= {"method": "il", "policy": "linear", "eval_episodes": 0, "simulator": server}
        start_from = earlier and tmp_path / earlier
        train_command(
            env, [tmp_path / "log.csv"], output=tmp_path / name, start_from=start_from, **flags
        )
        return shail.load_run(tmp_path / name)

    return train


def test_columns_are_matched_as_in_the_run_and_corrections_replace(train):
    train(CAR, "place,speed,action\n-0.5,0,0\n-0.51,-0.01,0\n", "first")
    more = "speed,place,action\n0,-0.5,2\n-0.01,-0.51,0\n0.02,-0.49,1\n"
    demos = train(CAR, more, "second", "first").demonstrations
    assert demos.features.tolist() == [[-0.5, 0], [-0.51, -0.01], [-0.49, 0.02]]
    assert demos.actions.tolist() == [2, 0, 1]


def test_other_units_need_the_flag_once(train):
    log = "obs0,obs1,action\n" + "".join(f"{x},0,{x % 2}\n" for x in np.arange(-60, -40))
    with pytest.raises(ShailError, match=r"obs0 runs from -60 to -41.* from -1\.2 to 0\.6"):
        train(CAR, log, "first")
    train(CAR, log, "first", any_units=True)
    assert len(train(CAR, log, "second", "first").demonstrations) == 20


@pytest.mark.parametrize("horizon", [None, 3])
def test_only_a_horizon_that_the_user_gave_is_taken_over(train, horizon):
    log = "calls,action\n0,1\n8,3\n"
    train(VANS, log, "first", horizon=horizon)
    environment = train(VANS, log, "second", "first").settings.environment
    assert (None if environment.open_ended else environment.horizon) == horizon
