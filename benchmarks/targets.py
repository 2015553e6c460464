"""The figures of docs/performance.md for the built-in domains.

python benchmarks/targets.py [SECTION...]
"""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import minimize

import shail
from shail.experiments.curves import estimate
from shail.fitting.likelihood import Pairs
from shail.policies.distributions import Distribution
from shail.policies.feature_maps import with_constant

SEEDS = range(1000, 1005)
"""The solver was tuned on seeds far below these."""


def runs(sim: shail.Simulator, pairs: int, seeds: range = SEEDS, **options: Any) -> list[Any]:
    """The summary of a run for each seed."""
    return [
        shail.train(sim, sim.demonstrate(pairs, seed=seed), seed=seed, **options).summary
        for seed in seeds
    ]


def shapings() -> None:
    """Empty, hostile and rescaled shaping rewards."""
    for env, pairs in ("driving", 100), ("cartpole", 25):
        with shail.connect(env) as sim:
            usual = sim.environment.shapings[0].expression
            for factor in 1, 1000, 0.001, 0, -1:
                found = runs(sim, pairs, shaping=f"{factor} * ({usual})", eval_episodes=200)
                ours, cloned = ([s.results[who] for s in found] for who in ("policy", "il"))
                print(
                    f"{env}, {pairs} pairs, shaping × {factor}:",
                    f"score {estimate([r.score for r in ours])},",
                    f"il {estimate([r.score for r in cloned])},",
                    f"feasible {sum(s.feasible for s in found)} of {len(found)},",
                    f"least training accuracy {min(r.train_accuracy for r in ours):.1%}",
                    flush=True,
                )


def optimum() -> None:
    """L* against a long run of another optimiser, with clean and with noisy labels."""
    for env, count in ("cartpole", 400), ("driving", 400), ("driving", 1600):
        with shail.connect(env) as sim:
            shortfalls = [
                _shortfall(sim, count, noise, seed) for noise in (0, 0.1) for seed in SEEDS[:2]
            ]
        print(f"{env}, {count} pairs: L* is at most {max(shortfalls):.4f} δ below the optimum")


def _shortfall(sim: shail.Simulator, count: int, noise: float, seed: int) -> float:
    """How far L* lies below what conjugate gradients reach, in units of δ."""
    shown, actions = sim.demonstrate(count, seed=seed), len(sim.environment.actions)
    rng = np.random.default_rng(seed)
    labels = np.where(rng.random(count) < noise, rng.integers(actions, size=count), shown.actions)
    demos = shail.Demonstrations(shown.features, labels)
    run = shail.train(
        sim, demos, method="il", policy="linear", reference="max-likelihood", eval_episodes=0
    )
    distribution = Distribution.of(sim.environment.action_space, labels)
    pairs = Pairs(
        distribution, with_constant(shown.features / (shown.features.std(axis=0) + 1e-3)), labels
    )

    def loss(flat: Any) -> tuple[float, Any]:
        value, gradient = pairs.log_likelihood_and_gradient(flat.reshape(actions, -1))
        return -value, -gradient.ravel()

    start = np.zeros(actions * pairs.inputs.shape[1])
    best = minimize(loss, start, jac=True, method="CG", options={"maxiter": 3000, "gtol": 1e-7})
    return max(-float(best.fun) - run.summary.best_log_likelihood, 0) / (0.01 * count)


def rbf() -> None:
    """Handwriting with kernel features, on all of fold 0."""
    with shail.connect("handwriting") as sim:
        for summary in runs(sim, 4617, SEEDS[:3], features="rbf"):
            scores = {who: round(result.score, 4) for who, result in summary.results.items()}
            print(scores, f"feasible {summary.feasible}, {summary.seconds:.0f} s", flush=True)


SECTIONS: list[Callable[[], None]] = [shapings, optimum, rbf]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(s.__name__ for s in SECTIONS))
    flags = parser.parse_args()
    if unknown := set(flags.sections) - {section.__name__ for section in SECTIONS}:
        parser.error(f"There is no section {min(unknown)}. See --help.")
    for section in SECTIONS:
        if section.__name__ in flags.sections or not flags.sections:
            print(f"\n## {section.__doc__}", flush=True)
            section()


if __name__ == "__main__":
    main()
