"""A model of the simulator, learnt from the replay and from the demonstrations' own steps."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from shail.fitting.basis import standardisation
from shail.problem import Problem
from shail.simulation.replay import Transitions
from shail.solvers.default.waves import Expansion, regress
from shail_protocol.episodes import Actions, Flags, Floats

WAVES, ENDING_WAVES = 256, 32
MOST_INPUTS = 200

OUTLIER, LEAST_OUTLIER = 4, 0.5
"""A step is left out if missed by so many median errors, and by so much of a usual step."""

NOISE = 0.5
"""Imagined steps vary by this share of the held-out error, so that no fluke can be relied on."""

UNSWAYED = 0.1
"""In its trust, a feature counts as far as actions sway it, and at least this much. One that
wanders by itself cannot be predicted, and need not be."""

JITTER = 0.03
"""As a share of a usual step: from how far off its course a steadied model finds its way back."""

LEAST_TRUST, LEAST_DRIFT = 0.5, 0.05
"""A model is worth steadying if it is trusted so far, and yet drifts by so many deviations."""

RETRACED, RETRACED_STEPS = 100, 20
"""Of the replay's stretches, along which two models are compared."""

MOST_DECISIONS, MOST_SHOWN = 6000, 1000


class Step(NamedTuple):
    """Where some imagined decisions lead."""

    inputs: Floats
    rewards: Floats
    """If the episode goes on."""
    last_rewards: Floats
    """If it ends."""
    endings: Floats
    """The probability that it does."""


class Dynamics:
    """A few steps, such as collisions, may follow other laws than the rest. It leaves those out."""

    trust: float
    """From 0 to 1: how well it predicts a usual step that it never saw."""
    episode_trust: float
    """As `trust`, but counting every step, as whole episodes need."""

    def __init__(self, problem: Problem, steps: Transitions) -> None:
        self._problem, self._size = problem, len(problem.acting.encoding.sources)
        inputs, reached = steps.inputs[steps.before], steps.inputs[steps.before + 1]
        causes, changes = self._causes(inputs, steps.actions), (reached - inputs)[:, : self._size]
        shown, rows = problem.baseline.examples, problem.demonstrated_steps[:MOST_SHOWN]
        shown_causes = self._causes(shown.inputs[rows], shown.actions[rows])
        shown_changes = (shown.inputs[rows + 1] - shown.inputs[rows])[:, : self._size]
        causes, changes = np.vstack([causes, shown_causes]), np.vstack([changes, shown_changes])
        self._expand = Expansion(causes, WAVES, problem.rng)
        features, linear = self._expand(causes), self._expand.linear

        # A step that was repeated is no news, and would pass for one that was never seen.
        rows = np.sort(np.unique(causes, axis=0, return_index=True)[1])
        moves, errors = regress(features[rows], changes[rows], linear)
        sizes = np.abs(changes - np.median(changes, axis=0)).mean(axis=0) + 1e-30
        surprise = np.abs((features @ moves - changes) / sizes).mean(axis=1)
        is_usual = surprise < max(OUTLIER * np.median(surprise), LEAST_OUTLIER)
        if not is_usual.all():  # As at a collision.
            rows = rows[is_usual[rows]]
            moves, errors = regress(features[rows], changes[rows], linear)
        errors, predicted = np.abs(errors).mean(axis=0), features @ moves
        others = self._causes(inputs, problem.rng.permutation(steps.actions))
        sway = np.abs(self._expand(others) @ moves - predicted[: len(inputs)]).mean(axis=0)
        self.trust, self.episode_trust = _trusts(
            errors / sizes, sway / sizes, predicted, changes, is_usual
        )
        self._noise, self.usual_inputs = NOISE * errors, causes[is_usual, : inputs.shape[1]]

        if self.trust > LEAST_TRUST and (drift := self._drift(moves, steps)) > LEAST_DRIFT:
            steadied = self._steadied(causes[rows], changes[rows])
            moves = steadied if self._drift(steadied, steps) < drift else moves

        living = ~steps.terminated & is_usual[: len(inputs)]
        earning = features[: len(inputs)][living], steps.rewards[living, None]
        self._weights = np.hstack([moves, regress(*earning, linear)[0]])
        self._rewards = earning[1].min(), earning[1].max()
        self._fit_endings(reached[:, : self._size], steps)

    @staticmethod
    def suits(problem: Problem) -> bool:
        """It cannot tell which actions an imagined state allows."""
        is_small = problem.baseline.examples.inputs.shape[1] <= MOST_INPUTS
        return is_small and not problem.is_masked

    def step(self, inputs: Floats, actions: Actions) -> Step:
        problem = self._problem
        predicted = self._expand(self._causes(inputs, actions)) @ self._weights
        states = self._moved(inputs, predicted[:, :-1])
        rewards = predicted[:, -1].clip(*self._rewards)
        last_rewards, endings = rewards, np.zeros(len(states))
        if self._ending is not None:
            logits, last_rewards = (self._expand_state(states) @ self._ending).T
            endings, last_rewards = expit(logits), last_rewards.clip(*self._last_rewards)
        if problem.computes_rewards:
            rewards = self._computed(inputs, actions, states, ended=False)
            if self._ending is not None:
                last_rewards = self._computed(inputs, actions, states, ended=True)
        return Step(
            problem.acting.memory.next(inputs, actions, states), rewards, last_rewards, endings
        )

    def _steadied(self, causes: Floats, changes: Floats) -> Any:
        """Weights that lead from a little beside each state to where that state led.

        Features often hang together, as a sine and a cosine do. No step shows what follows once
        they part, and there a plain fit can blow up within a few steps.
        """
        some = slice(None, None, 1 + 2 * len(causes) // MOST_DECISIONS)
        causes, changes = causes[some].repeat(2, axis=0), changes[some].repeat(2, axis=0)
        jitter = JITTER * changes.std(axis=0) * self._problem.rng.normal(size=changes.shape)
        jitter[1::2] = -jitter[::2]
        causes[:, : self._size] += jitter
        return regress(self._expand(causes), changes - jitter, self._expand.linear)[0]

    def _drift(self, moves: Any, steps: Transitions) -> float:
        """How far it has strayed from stretches of real episodes, when given their actions."""
        length = min(RETRACED_STEPS, int(steps.lengths.max()) // 2)
        rows = np.flatnonzero(steps.left >= length)
        rows = rows[np.linspace(0, len(rows) - 1, RETRACED, dtype=int)]
        inputs, scale = steps.inputs[steps.before[rows]], standardisation(steps.inputs)[1]
        for time in range(length):
            actions = steps.actions[rows + time]
            states = self._moved(inputs, self._expand(self._causes(inputs, actions)) @ moves)
            inputs = self._problem.acting.memory.next(inputs, actions, states)
            real = steps.inputs[steps.before[rows + time] + 1]
            inputs = inputs.clip(real - 3 * scale, real + 3 * scale)
        return float(np.abs((inputs - steps.inputs[steps.before[rows] + length]) / scale).mean())

    def _moved(self, inputs: Floats, changes: Floats) -> Floats:
        noise = self._problem.rng.standard_normal(changes.shape, np.float32)
        return np.asarray(inputs[:, : self._size] + changes + self._noise * noise)

    def _computed(self, inputs: Floats, actions: Actions, states: Floats, ended: bool) -> Floats:
        rewards = self._problem.computed_rewards(inputs[:, : self._size], actions, states, ended)
        return np.where(np.isfinite(rewards), rewards, self._rewards[0])

    def _causes(self, inputs: Floats, actions: Actions) -> Floats:
        return np.hstack([inputs, self._problem.acting.action_space.one_hot(actions)])

    def _fit_endings(self, states: Floats, steps: Transitions) -> None:
        """Whether an episode ends, and what it then earns, follow from the state reached."""
        self._ending, ended = None, steps.terminated
        if not ended.any():
            return
        self._expand_state = Expansion(states, ENDING_WAVES, self._problem.rng)
        features, last = self._expand_state(states), steps.rewards[ended]
        model = LogisticRegression(alpha=0.1, solver="lbfgs", max_iter=60, tol=1e-6)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(features[:, 1:], ended)
        prizes = regress(features[ended], last[:, None], linear=1)[0]
        self._ending = np.column_stack([np.append(model.intercept_, model.coef_), prizes])
        self._ending, self._last_rewards = self._ending.astype(np.float32), (last.min(), last.max())


def _trusts(
    errors: Floats, sway: Floats, predicted: Floats, changes: Floats, is_usual: Flags
) -> tuple[float, float]:
    """For a step, and for an episode.

    `errors` is each feature's on held-out steps, and `sway` how far another action would move it.
    Both are shares of a usual step.
    """
    matters = (changes.std(axis=0) > 0) * sway.clip(UNSWAYED, 1)
    matters /= matters.sum() or 1
    missed = (predicted - changes) ** 2 / (len(changes) * changes.var(axis=0) + 1e-30)
    in_all, when_unusual = (np.minimum(m.sum(axis=0), 1) for m in (missed, missed[~is_usual]))
    trust = float(is_usual.mean() * matters @ (1 - np.minimum(errors, 1) ** 2))
    return trust, min(trust, float(matters @ (1 - in_all)), 1 - when_unusual.mean())
