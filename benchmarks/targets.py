"""The figures of docs/performance.md for the built-in domains.

python benchmarks/targets.py [--folder runs/paper] [SECTION...]
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import minimize

import shail
from processes import cost_of
from shail.experiments.curves import curve, estimate
from shail.experiments.description import find_file
from shail.experiments.folder import RESULTS, read_results
from shail.fitting.likelihood import Pairs
from shail.policies.distributions import Distribution
from shail.policies.feature_maps import with_constant
from tables import print_row

SEEDS = range(1000, 1020)
"""The solver was tuned on seeds below 100."""


def runs(sim: shail.Simulator, pairs: int, seeds: range = SEEDS, **options: Any) -> list[Any]:
    """The summary of a run for each seed."""
    return [
        shail.train(sim, sim.demonstrate(pairs, seed=seed), seed=seed, **options).summary
        for seed in seeds
    ]


def curves(folder: Path) -> None:
    """Against cloning, at every number of pairs. A finished experiment is not run again."""
    if not (folder / RESULTS).exists():
        cost_of("experiment", "paper", "--methods", "shail,il", "-o", folder)
    for name, rows in read_results(folder / RESULTS).items():
        ours, cloned = curve(rows, "shail", "score"), curve(rows, "il", "score")
        expert = curve(rows, "expert", "score")[0].mean
        gap = expert - _random_score(name)
        worst = min(ours, key=lambda pairs: ours[pairs].mean - cloned[pairs].mean)
        lead = (ours[worst].mean - cloned[worst].mean) / gap
        cells = [row for row in rows if row.method == "shail"]
        feasible = sum(
            r.status == "ok" and (r.log_likelihood or 0) >= (r.floor or 0) for r in cells
        )
        print(f"{name}: expert {expert:.4g}, gap {gap:.4g}, feasible {feasible} of {len(cells)}")
        print(f"  least lead over il: {lead:+.1%} of the gap, at {worst} pairs")
        for method, found in ("shail", ours), ("il", cloned):
            print(f"  {method}:", "; ".join(f"{pairs}: {value}" for pairs, value in found.items()))
        print(f"  mean steps: {np.mean([row.simulator_steps or 0 for row in cells]):,.0f}")


def frugal(folder: Path) -> None:
    """With a twentieth of shail-paper's steps, on the same pairs. It needs `experiment paper`."""
    for name, rows in read_results(folder / RESULTS).items():
        published = [row for row in rows if row.method == "shail-paper"]
        if not published:
            continue
        steps = int(np.mean([row.simulator_steps or 0 for row in published]) / 20)
        pairs = ",".join(map(str, sorted({row.pairs for row in published})))
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "few.toml").write_text(
                f"max_steps = {steps}\n{find_file(name).read_text()}"
            )
            flags = f"--methods shail --pairs {pairs} --repeats 10 -o out"
            cost_of("experiment", "few.toml", *flags.split(), folder=scratch)
            found = read_results(Path(scratch, "out", RESULTS))["few"]
        scores = {(row.pairs, row.repeat): row.score or 0 for row in found if row.method == "shail"}
        both = np.array(
            [(scores[r.pairs, r.repeat], r.score) for r in published if r.score is not None]
        ).reshape(-1, 2)
        cells = (
            [estimate(list(column)) for column in (*both.T, both @ [1, -1])] if len(both) else []
        )
        print_row(name, f"{steps:,}", len(both), *cells)


def _random_score(experiment: str) -> float:
    env, _, variant = experiment.partition("-")
    with shail.connect(env) as sim:
        demos = sim.demonstrate(1, {"": "e1", "inconsistent": "e2"}.get(variant, variant))
        run = shail.train(sim, demos, method=lambda problem: 0 * problem.start, act="sample")
    return float(run.summary.results["policy"].score or 0)


def shapings(folder: Path) -> None:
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


def optimum(folder: Path) -> None:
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


def rbf(folder: Path) -> None:
    """Handwriting with kernel features, on all of fold 0."""
    with shail.connect("handwriting") as sim:
        for summary in runs(sim, 4617, SEEDS[:3], features="rbf"):
            scores = {who: round(result.score, 4) for who, result in summary.results.items()}
            print(scores, f"feasible {summary.feasible}, {summary.seconds:.0f} s", flush=True)


SECTIONS: list[Callable[[Path], None]] = [curves, frugal, shapings, optimum, rbf]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(s.__name__ for s in SECTIONS))
    parser.add_argument("--folder", type=Path, default=Path("runs/paper"))
    flags = parser.parse_args()
    if unknown := set(flags.sections) - {section.__name__ for section in SECTIONS}:
        parser.error(f"There is no section {min(unknown)}. See --help.")
    for section in SECTIONS:
        if section.__name__ in flags.sections or not flags.sections:
            print(f"\n## {section.__doc__}", flush=True)
            section(flags.folder)


if __name__ == "__main__":
    main()
