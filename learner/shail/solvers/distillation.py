"""From a trained policy to a small tree, after VIPER (Bastani et al. 2018).

Each round the tree plays, the policy labels the states that it reached, and a new tree is fitted
to all those labels and to the demonstrations.
"""

from bisect import bisect_left
from contextlib import suppress
from dataclasses import replace

import numpy as np

from shail.common.seeds import generator
from shail.fitting.baseline import Candidate
from shail.fitting.held_out import CLEAR, FEWEST_PAIRS, folds, lead
from shail.fitting.trees import Labels, TreeFitter
from shail.policies.distributions import Categorical, Distribution
from shail.policies.encoding import Encoding
from shail.policies.policy import Policy
from shail.policies.tree import TreeModel
from shail.problem import Problem
from shail.simulation.budget import BudgetSpent
from shail.simulation.replay import Episode, Transitions
from shail_protocol.episodes import Actions, Flags, Floats, Seeds

ROUNDS, MOST_ROUNDS = 5, 20
"""There are more only while every tree has earned clearly less than the policy."""
STEPS, CHEAP_STEPS, LABELS = 2000, 20_000, 2000
"""What a round plays at most, and how many of its states it labels."""
PAIR_SHARES = (0.05, 0.15, 0.3, 0.5, 0.75, 0.9, 0.97)
"""Of all the weight, the demonstrations get the first of these that keeps the floor."""
LEADING_SHARE = 0.75
"""The least that they get in the last round, where a tree predicts them as well as cloning."""
_MOST_ROWS = 20_000


class Distillation:
    """`tree` is the best so far, and always keeps `floor`.

    That is the floor of the policy that it comes from. But a tree of this size may be unable to
    reach that, so it is never above the fit of one grown on the pairs alone, less the slack.
    """

    def __init__(self, problem: Problem, trained: Candidate, leaves: int) -> None:
        self._problem, self._trained, self.source = problem, trained, problem.policy(trained)
        demos, baseline, space = problem.demonstrations, problem.baseline, self.source.action_space
        self._rng = generator(problem.seed, "tree")
        codes, inputs = demos.codes(space), baseline.examples.inputs
        self._distribution = self._without_gates(inputs, codes)
        self._fitter = TreeFitter(self._distribution, leaves, self.source.sample, self._rng)

        own = self._labels(inputs, demos.legal, np.ones(len(demos)))
        targets = self._distribution.encode(codes)
        shown = targets[:, : space.logits] > 0  # Retiming may move one to where it is forbidden.
        self._pairs = Labels(inputs, targets, own.legal | shown, np.ones(len(demos)))
        self._cloned = self._fitter.fit(self._some(self._pairs, _MOST_ROWS))
        # Reckoned from the policy's room above its floor, since its likelihood may have gates.
        room = max(baseline.log_likelihood(trained) - baseline.floor(trained), 0)
        inherited = self._likelihood_of(self._distribution.outputs_for(own.targets)) - room
        self.floor = min(inherited, self.log_likelihood(self._cloned) - baseline.slack * len(demos))

        self._first_share, self._lessons = 0, [self._some(own, LABELS)]
        if earlier := problem.replay.latest(10 * LABELS):
            self._learn_from(earlier, np.ones(len(earlier)))
        self._last_share = LEADING_SHARE * self._predicts_as_well()
        self.tree = self._fit(0 if problem.budget.steps else self._last_share)

    def policy(self, tree: TreeModel) -> Policy:
        return replace(self.source, model=tree, gates=())

    def log_likelihood(self, tree: TreeModel) -> float:
        return self._likelihood_of(self._distribution.standardised(tree(self._pairs.inputs)))

    def refine(self, is_shaped: bool) -> None:
        """Keep the last tree whose shaping value is not clearly below that of another."""
        trees, returns = list[TreeModel](), list[Floats]()
        with suppress(BudgetSpent):
            seeds, played = self._play_source()
            wanted = _returns(played) * is_shaped
            self._learn_from(played, np.ones(len(played)))
            while len(trees) < MOST_ROUNDS:
                is_last = len(trees) >= ROUNDS - 1 and _last_of_the_best([wanted, *returns]) > 0
                trees.append(self._fit(self._last_share * is_last))
                played = self._problem.play(self.policy(trees[-1]), seeds)
                returns.append(_returns(played) * is_shaped)
                self.tree = trees[_last_of_the_best(returns)]
                if is_last:
                    break
                # A mistake costs more in an episode that went worse than it did for the policy.
                shortfalls = np.maximum(wanted - returns[-1], 0)
                self._learn_from(played, 1 + shortfalls / (shortfalls.mean() or 1))

    def _play_source(self) -> tuple[Seeds, list[Episode]]:
        """As many episodes as a round can afford. Every tree will play the same ones."""
        problem = self._problem
        steps = CHEAP_STEPS if problem.simulator.environment.cheap_steps else STEPS
        steps = int(min(steps, problem.budget.left / (ROUNDS + 1)))
        played = problem.play(self._trained, seeds := problem.fresh_seeds(1))
        while (left := steps - sum(episode.steps for episode in played)) > played[0].steps:
            count = min(left * len(played) // (steps - left), 3 * len(played))
            played += problem.play(self._trained, more := problem.fresh_seeds(max(count, 1)))
            seeds = np.append(seeds, more)
        return seeds, played

    def _without_gates(self, inputs: Floats, codes: Actions) -> Distribution:
        """A tree has none, so a gated number's spread must cover the mistakes of its gate too."""
        distribution, demos, source = (
            self._problem.distribution,
            self._problem.demonstrations,
            self.source,
        )
        spreads = distribution.spreads.copy()
        for gate in source.gates:
            errors = (source.decide(inputs, demos.features, demos.legal) - codes)[:, gate.part]
            at = source.action_space.numbers.tolist().index(gate.part)
            spreads[at] = max(spreads[at], np.sqrt(np.mean(errors**2)) / distribution.scale[at])
        return Distribution(source.action_space, distribution.centre, distribution.scale, spreads)

    def _predicts_as_well(self) -> bool:
        """Whether a tree of the pairs alone is not clearly worse than cloning on held-out pairs.

        The teacher's rule may be more like a tree than the trained policy can be.
        """
        baseline, distribution = self._problem.baseline, self._distribution
        if len(rows := np.arange(len(self._pairs.weights))[:LABELS]) < FEWEST_PAIRS:
            return False
        agreements = []
        for fold in map(np.flatnonzero, folds(len(rows))):
            tree, held = (
                self._fitter.fit(self._pairs.at(np.delete(rows, fold))),
                self._pairs.at(fold),
            )
            outputs = distribution.restricted(
                distribution.standardised(tree(held.inputs)), held.legal
            )
            agreements.append(distribution.agreement(outputs, held.targets))
        cloning = baseline.network if baseline.kinds[0] == "network" else baseline.linear.fits
        return lead(cloning.agreement, np.concat(agreements)) < CLEAR

    def _fit(self, least_share: float) -> TreeModel:
        lessons = self._some(Labels.join(self._lessons), _MOST_ROWS)
        pairs = self._some(self._pairs, _MOST_ROWS)
        total = len(pairs.weights)
        first = max(self._first_share, bisect_left(PAIR_SHARES, least_share))
        for index, share in list(enumerate(PAIR_SHARES))[first:]:
            if not least_share:  # The next round will need about as much.
                self._first_share = max(index - 1, 0)
            # However much the floor makes the pairs weigh, the policy can still afford leaves.
            thrift = 1 if least_share else 1 - share
            labels = Labels.join([pairs, lessons.weighing(total / share - total)])
            tree = self._fitter.calibrated(self._fitter.fit(labels, thrift), pairs)
            if self.log_likelihood(tree) >= self.floor:
                return tree
        return self._cloned

    def _learn_from(self, episodes: list[Episode], weights: Floats) -> None:
        steps = Transitions.of(episodes)
        some = self._rng.permutation(len(steps.before))[:LABELS]
        rows, weights = steps.before[some], np.repeat(weights, steps.lengths)[some]
        legal = None if steps.legal is None else steps.legal[rows]
        self._lessons.append(self._labels(steps.inputs[rows], legal, weights))

    def _labels(self, inputs: Floats, legal: Flags | None, weights: Floats) -> Labels:
        """What the trained policy makes of these states."""
        source, space = self.source, self.source.action_space
        features = _features_of(source.encoding, inputs)
        outputs = source.outputs(inputs, legal, features=features)
        targets = self._distribution.encode(source.decide(inputs, features, legal))
        for span in space.choices.values():
            targets[:, span] = Categorical(span).mean(outputs)
        return Labels(inputs, targets, outputs[:, : space.logits] > -np.inf, weights)

    def _likelihood_of(self, outputs: Floats) -> float:
        outputs = self._distribution.restricted(outputs, self._pairs.legal)
        return float(self._distribution.log_prob(outputs, self._pairs.targets).sum())

    def _some(self, labels: Labels, most: int) -> Labels:
        return labels.at(self._rng.permutation(len(labels.weights))[:most])


def _features_of(encoding: Encoding, inputs: Floats) -> Floats:
    """The inverse of `Encoding.expand`."""
    columns = inputs[:, : len(encoding.sources)] * np.where(encoding.is_flag, encoding.codes, 1)
    return np.add.reduceat(columns, np.unique(encoding.sources, return_index=True)[1], axis=1)


def _returns(episodes: list[Episode]) -> Floats:
    return np.array([episode.rewards.sum() for episode in episodes])


def _last_of_the_best(returns: list[Floats]) -> int:
    """From the returns of some policies on the same seeds."""
    losses = max(returns, key=np.mean) - np.array(returns)
    errors = losses.std(axis=1) / np.sqrt(losses.shape[1])
    return int(np.flatnonzero(losses.mean(axis=1) <= errors)[-1])
