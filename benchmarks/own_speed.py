"""Users' own simulators through shail, beside a plain Python loop. It needs `pip install box2d`.

python benchmarks/gym_targets.py speed
"""

import time
from collections.abc import Callable, Iterator
from contextlib import chdir, suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np

import shail
import teachers
from shail.common.seeds import Series
from shail.policies.models import NetworkModel
from shail.simulation.actors import Policies
from shail_protocol.episodes import Rollouts, Seeds
from shail_protocol.plugins import load_code
from shail_simulator.adapters.seeding import short_seed
from tables import print_header, print_row

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
EPISODES = 4, 100
HORIZON = 100
"""Like the solver's bouts. Short episodes make the fixed cost of a call count for more."""
STEP_SECONDS, SLOW_STEPS = 0.01, 1000

type Act = Callable[..., Any]
"""act(features, legal, candidates) gives the action as the simulator takes it."""
type Loop = Callable[[int, int, Act], int]
"""loop(seed, most, act) plays an episode of at most so many steps here, and gives their number."""


class Case(NamedTuple):
    label: str
    flags: dict[str, Any] = {}  # noqa: RUF012
    network: bool = False


LINEAR, NETWORK = Case("linear"), Case("network", network=True)
DRAWN = Case("network, drawn actions", {"act": "sample"}, network=True)
POLY2, RBF = (Case(f"`{name}` features", {"features": name}) for name in ("poly2", "rbf"))
HISTORY, TREE = Case("history of 3", {"history": 3}), Case("tree", {"policy": "tree"})


def rule(text: str) -> Case:
    return Case("a hard rule", {"never": text, "drop_forbidden": True})


def gym_loop(env: gymnasium.Env[Any, Any], seed: int, most: int, act: Act) -> int:
    observation, info = env.reset(seed=short_seed(seed))
    steps, terminated, truncated = 0, False, False
    while steps < most and not (terminated or truncated):
        action, steps = act(observation, info.get("action_mask")), steps + 1
        observation, _, terminated, truncated, info = env.step(action)
    return steps


class _Enough(BaseException):
    pass


def simulation_loop(run: Callable[..., Any], seed: int, most: int, act: Act) -> int:
    steps = 0

    def decide(features: Any, legal: Any = None, *, candidates: Any = None) -> Any:
        nonlocal steps
        if steps == most:
            raise _Enough
        steps += 1
        return act(features, legal, candidates)

    with suppress(_Enough):
        run(decide, lambda **amounts: None, seed)
    return steps


def by_policy(policy: shail.Policy) -> Act:
    """As a user would call it. A `Simulation` names its choices, where a policy numbers them."""
    rng = np.random.default_rng(0)

    def act(features: Any, legal: Any = None, candidates: Any = None) -> Any:
        if not isinstance(legal, list):
            return policy.act(features, legal, rng, candidates=candidates)
        return policy.actions[policy.act(features, [a in legal for a in policy.actions], rng)]

    return act


def recorded(sim: shail.Simulator, played: Rollouts) -> list[Any]:
    """The actions, as the simulator takes them."""
    assert played.actions is not None
    environment = sim.environment
    if environment.legal and not environment.name.startswith("gym:") and environment.actions:
        return [environment.actions[code] for code in played.actions]
    return list(map(environment.action_space.native, played.actions))


def cloned(sim: shail.Simulator, demos: shail.Demonstrations, case: Case) -> shail.Policy:
    """A network has the solver's shape and small random weights, since only its cost matters."""
    flags: dict[str, Any] = {"policy": "linear"} | case.flags
    policy = shail.train(sim, demos, method="il", eval_episodes=0, **flags).policy
    if not case.network:
        return policy
    rng, (outputs, inputs) = np.random.default_rng(0), policy.weights.shape
    shapes = pairwise([inputs - 1, 64, 64, outputs])
    layers = tuple((rng.normal(0, 0.01, shape), np.zeros(shape[1])) for shape in shapes)
    return replace(policy, model=NetworkModel(policy.weights, layers))


def seconds_a_step(work: Callable[[], int]) -> float:
    """`work` gives its steps."""
    started, steps = time.perf_counter(), work()
    return (time.perf_counter() - started) / steps


def race(sim: shail.Simulator, policy: shail.Policy, loop: Loop, seeds: Seeds) -> list[float]:
    """The best seconds a step: of shail, of the loop, and of the loop with no policy."""
    environment = sim.environment
    signals = [signal.name for signal in environment.signals if not signal.score_only]
    episodes = replace(sim.episodes(seeds, [*environment.observed, *signals]), horizon=HORIZON)

    played = list[Rollouts]()

    def ours() -> int:
        played.append(Rollouts.join(list(sim.roll_out(episodes, Policies(policy)))))
        return played[-1].steps

    def with_policy() -> int:
        act, steps = by_policy(policy), 0
        for seed in seeds.tolist():
            policy.reset()
            steps += loop(seed, min(HORIZON, environment.horizon), act)
        return steps

    def replayed() -> int:
        left, lengths = iter(actions), played[0].lengths.tolist()
        episodes = zip(seeds.tolist(), lengths, strict=True)
        return sum(loop(seed, steps, lambda *_: next(left)) for seed, steps in episodes)

    turns = []
    for _ in range(1 if len(seeds) > 10 else 5):
        through_shail, actions = seconds_a_step(ours), recorded(sim, played[0])
        turns.append((through_shail, seconds_a_step(with_policy), seconds_a_step(replayed)))
    return list(map(min, zip(*turns, strict=True)))


def compare(title: str, sim: shail.Simulator, loop: Loop, teacher: Any, *cases: Case) -> None:
    with sim:
        demos = sim.demonstrate(300, teacher)
        for case in cases:
            policy = cloned(sim, demos, case)
            found = [race(sim, policy, loop, Series(0, "speed").take(n)) for n in EPISODES]
            shares = [f"{times[at] / times[0]:.0%}" for at in (1, 2) for times in found]
            print_row(title, case.label, f"{1e6 * found[-1][2]:.0f}", *shares)


def tasks() -> Iterator[tuple[Any, ...]]:
    def gym(name: str) -> tuple[Any, ...]:
        return name, shail.connect(f"gym:{name}"), partial(gym_loop, gymnasium.make(name))

    def example(folder: str, name: str) -> tuple[Any, ...]:
        with chdir(EXAMPLES / folder):
            loop = partial(simulation_loop, load_code(name).run)
            return f"`Simulation` {name.partition(':')[0]}", shail.connect(name), loop

    def first_legal(features: Any, legal: Any) -> Any:
        return legal.argmax(axis=1)

    def shortest_job(features: Any, legal: Any, candidates: Any) -> Any:
        return np.where(legal, candidates[..., 0], np.inf).argmin(axis=1)

    kinds = LINEAR, NETWORK, DRAWN, POLY2, RBF, HISTORY, TREE, rule("action == 2 and obs1 > 1.4")
    yield *gym("LunarLander-v3"), teachers.lunar_lander, *kinds
    yield *gym("Pendulum-v1"), lambda f, _: (-f[:, 2:] / 4).clip(-2, 2), NETWORK, DRAWN
    yield *gym("Taxi-v4"), first_legal, Case("categorical features, masks")
    yield *example("dispatch", "service:dispatch"), first_legal, LINEAR, DRAWN
    listing = Case("candidates")
    yield *example("decisions", "jobshop:shop"), shortest_job, listing
    yield *example("decisions", "inventory:store"), lambda f, _: 120 * (f[:, 0] < 60), NETWORK


def slow_acrobot() -> gymnasium.Env[Any, Any]:
    def wait(reward: Any) -> Any:
        time.sleep(STEP_SECONDS)
        return reward

    return gymnasium.wrappers.TransformReward(gymnasium.make("Acrobot-v1"), wait)


def slow_steps(workers: int, demos: shail.Demonstrations) -> tuple[float, float]:
    """Seconds a step in a training with the default solver, and in an evaluation."""
    with shail.connect(slow_acrobot, workers=workers, horizon=HORIZON) as sim:
        runs = list[shail.Run]()

        def train() -> int:
            runs.append(shail.train(sim, demos, max_steps=SLOW_STEPS, eval_episodes=0))
            return runs[0].summary.simulator_steps

        training = seconds_a_step(train)
        return training, seconds_a_step(lambda: shail.evaluate(sim, runs[0], 4).simulator_steps)


def slow_rows() -> None:
    with shail.connect("gym:Acrobot-v1", horizon=HORIZON) as sim:
        demos = sim.demonstrate(10, teachers.acrobot)
    own = seconds_a_step(partial(gym_loop, slow_acrobot(), 0, HORIZON, lambda *_: 1))
    import_module(
        "shail.solvers.default.actor_critic"
    )  # Or else the first training would pay for it.
    two, one = slow_steps(2, demos), slow_steps(1, demos)
    print_header(f"Acrobot with a step of 10 ms, `--max-steps {SLOW_STEPS}`", "Ratio", "Target")
    print_row("Training time / the simulator's own time", f"{one[0] / own:.2f}", "≤ 1.15")
    print_row("Two workers against one, training", f"{one[0] / two[0]:.2f}", "≥ 1.7")
    print_row("Two workers against one, evaluating", f"{one[1] / two[1]:.2f}", "≥ 1.7")


def main() -> None:
    shares = [f"{of}, {n} episodes" for of in ("Of the loop", "With no policy") for n in EPISODES]
    print_header("Simulator", "Policy", "µs a bare step", *shares)
    for task in tasks():
        compare(*task)
    slow_rows()
