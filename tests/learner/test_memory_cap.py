"""The limit on a basis covers what training really allocates."""

import subprocess
import sys

TRAIN = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
import numpy as np
import shail
from shail_simulator import Simulation

def train(count):
    names = [f"f{i}" for i in range(count)]
    def play(decide, signal, seed):
        signal(gain=decide(dict.fromkeys(names, 0.0)))
    task = Simulation(play, features=dict.fromkeys(names, float), actions=[0, 1], signals=["gain"])
    demos = shail.Demonstrations(np.random.default_rng(0).normal(size=(5, count)), [0, 1, 0, 1, 1])
    with shail.connect(task) as sim:
        return shail.train(sim, demos, "gain", method="il", features="poly2", eval_episodes=1)

print(train(222).policy.weights.shape)
try:
    train(5000)
except shail.ShailError as error:
    print(error)
"""


def test_the_widest_basis_trains_and_a_wider_one_is_refused_within_a_gigabyte():
    done = subprocess.run([sys.executable, "-c", TRAIN], capture_output=True, text=True, check=True)
    trained, refused = done.stdout.splitlines()
    assert trained == "(2, 24976)"  # 223 features would be over the limit of 25,000 inputs.
    assert "12,507,501 poly2 inputs" in refused
