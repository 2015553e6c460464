"""Train the driving and cart-pole experts from their true rewards: `make experts`."""

import json

import numpy as np

from shail_protocol.acting import choose_actions
from shail_protocol.episodes import Episodes, Floats, LinearPolicies, Rollouts, Seeds
from shail_simulator.domain import DATA, Domain
from shail_simulator.domains import DOMAINS


def sarsa(world: Domain, score: str, rng: np.random.Generator) -> Floats:
    """Linear SARSA(λ) on a batch of episodes at once. Returns Q as (actions, features + 1)."""
    rounds, lanes, discount, decay = 600, 64, 0.7, 0.7
    environment, everyone = world.environment, np.arange(lanes)
    weights = np.zeros((len(environment.actions), len(environment.features) + 1))
    best, best_score, checks = weights, -np.inf, _seeds(rng, 500)

    def act(features: Floats, exploration: float) -> tuple[Floats, np.ndarray]:
        inputs = np.column_stack([features, np.ones(lanes)])
        at_random = rng.integers(len(weights), size=lanes)
        greedy = choose_actions(inputs @ weights.T)
        return inputs, np.where(rng.random(lanes) < exploration, at_random, greedy)

    for rate, exploration in np.geomspace((0.2, 0.3), (0.02, 0.05), rounds):
        batch, traces = world.batch(), np.zeros((lanes, *weights.shape))
        episodes = Episodes(
            "", _seeds(rng, lanes), ("features", score), horizon=environment.horizon
        )
        inputs, actions = act(batch.reset(episodes).columns["features"], exploration)
        for _ in range(environment.horizon):
            columns = batch.step(actions).columns
            next_inputs, next_actions = act(columns["features"], exploration)
            errors = (
                columns[score]
                + discount * (next_inputs * weights[next_actions]).sum(axis=1)
                - (inputs * weights[actions]).sum(axis=1)
            )
            traces *= discount * decay
            traces[everyone, actions] += inputs
            weights = weights + rate * np.tensordot(errors, traces, 1) / lanes
            inputs, actions = next_inputs, next_actions
        # SARSA with linear features wanders, so keep the best greedy policy on its way.
        if (found := mean_scores(world, score, weights[None], checks)[0]) > best_score:
            best, best_score = weights, found
    return best


def cross_entropy(world: Domain, score: str, rng: np.random.Generator) -> Floats:
    """Search for the best greedy policy by the cross-entropy method."""
    rounds, population, elite = 60, 200, 20
    shape = len(world.environment.actions), len(world.environment.features) + 1
    mean, spread = np.zeros(shape), np.ones(shape)
    for noise in np.linspace(0.1, 0, rounds):
        candidates = rng.normal(mean, spread + noise, (population, *shape))
        scores = mean_scores(world, score, candidates, _seeds(rng, 32))
        best = candidates[np.argsort(-scores)[:elite]]
        mean, spread = best.mean(axis=0), best.std(axis=0)
    return mean


def _seeds(rng: np.random.Generator, count: int) -> Seeds:
    return rng.integers(2**64, size=count, dtype=np.uint64)


def mean_scores(world: Domain, score: str, weights: Floats, seeds: Seeds) -> Floats:
    """Each policy's mean score on the same episodes."""
    episodes = Episodes(
        "", np.tile(seeds, len(weights)), (score,), horizon=world.environment.horizon
    )
    policies = LinearPolicies(weights, np.repeat(np.arange(len(weights)), len(seeds)))
    rollouts = Rollouts.join([job() for job in world.rollout_jobs(episodes, policies, True)])
    return np.asarray(rollouts.columns[score].reshape(len(weights), -1).mean(axis=1))


def main() -> None:
    for name, learn in ("driving", sarsa), ("cartpole", cross_entropy):
        world = DOMAINS[name]({})
        for expert in world.environment.experts:
            rng = np.random.default_rng(0)
            weights = learn(world, expert.score, rng).round(6)
            rows = ",\n".join(json.dumps(row) for row in weights.tolist())
            (DATA / f"{name}_{expert.name}.json").write_text(f"[\n{rows}\n]\n")
            score = mean_scores(world, expert.score, weights[None], _seeds(rng, 2000))[0]
            print(f"{name} {expert.name}: mean score {score:.1f}")


if __name__ == "__main__":
    main()
