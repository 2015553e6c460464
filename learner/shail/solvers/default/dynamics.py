"""A model of the simulator, learnt from the replay and from the demonstrations' own steps.

It is ridge regression on a linear term and random Fourier features (Rahimi and Recht 2007). That
is fitted in milliseconds with no gradient steps, and is exact from a few dozen steps where the
dynamics are near linear. Held-out steps choose each output's penalty.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from shail.fitting.basis import standardisation
from shail.problem import Problem
from shail.simulation.replay import Transitions
from shail_protocol.episodes import Actions, Floats

WAVES, ENDING_WAVES = 256, 32
WAVELENGTHS = 0.7, 1, 1.5
"""As multiples of the usual distance of a standardised state from the mean."""

MOST_FOR_PRODUCTS, MOST_INPUTS = 20, 200
PENALTIES = 1e6, 30, 1, 0.03, 1e-3
"""On all but the linear term. The first leaves that alone."""

BLOCK, HELD_OUT_BLOCKS = 25, 5
"""One block of steps in so many is held out."""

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


class _Expansion:
    """A constant, the standardised values, their products if they are few, and waves of them."""

    def __init__(self, values: Floats, waves: int, rng: np.random.Generator) -> None:
        self._mean, self._scale = values.mean(axis=0), values.std(axis=0)
        self._scale[self._scale < 1e-12 * np.abs(self._mean).clip(1e-100)] = np.inf
        size = values.shape[1]
        self.linear = 1 + size
        self._factors = np.triu_indices(size if size <= MOST_FOR_PRODUCTS else 0)
        lengths = np.sqrt(size) * rng.choice(WAVELENGTHS, waves)
        slopes = rng.normal(size=(waves, size)) / lengths[:, None]
        self._waves = np.column_stack([rng.uniform(0, 2 * np.pi, waves), slopes]).astype(np.float32)
        self._width = self.linear + len(self._factors[0]) + waves

    def __call__(self, values: Floats) -> Any:
        found = np.empty((self._width, len(values)), np.float32)
        found[0], standard = 1, found[1 : self.linear]
        standard[:] = ((values - self._mean) / self._scale).T
        products, waves = found[self.linear : -len(self._waves)], found[-len(self._waves) :]
        np.multiply(standard[self._factors[0]], standard[self._factors[1]], out=products)
        np.cos(np.matmul(self._waves, found[: self.linear], out=waves), out=waves)
        return found.T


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
        self._expand = _Expansion(causes, WAVES, problem.rng)
        features, linear = self._expand(causes), self._expand.linear

        # A step that was repeated is no news, and would pass for one that was never seen.
        rows = np.sort(np.unique(causes, axis=0, return_index=True)[1])
        moves, errors = _regress(features[rows], changes[rows], linear)
        sizes = np.abs(changes - np.median(changes, axis=0)).mean(axis=0) + 1e-30
        surprise = np.abs((features @ moves - changes) / sizes).mean(axis=1)
        is_usual = surprise < max(OUTLIER * np.median(surprise), LEAST_OUTLIER)
        if not is_usual.all():  # As at a collision.
            rows = rows[is_usual[rows]]
            moves, errors = _regress(features[rows], changes[rows], linear)
        errors, predicted = np.abs(errors).mean(axis=0), features @ moves
        others = self._causes(inputs, problem.rng.permutation(steps.actions))
        sway = np.abs(self._expand(others) @ moves - predicted[: len(inputs)]).mean(axis=0)
        matters = (changes.std(axis=0) > 0) * (sway / sizes).clip(UNSWAYED, 1)
        matters /= matters.sum() or 1
        missed = (predicted - changes) ** 2 / (len(changes) * changes.var(axis=0) + 1e-30)
        in_all, when_unusual = (np.minimum(m.sum(axis=0), 1) for m in (missed, missed[~is_usual]))
        self.trust = float(is_usual.mean() * matters @ (1 - np.minimum(errors / sizes, 1) ** 2))
        self.episode_trust = min(self.trust, float(matters @ (1 - in_all)), 1 - when_unusual.mean())
        self._noise, self.usual_inputs = NOISE * errors, causes[is_usual, : inputs.shape[1]]

        if self.trust > LEAST_TRUST and (drift := self._drift(moves, steps)) > LEAST_DRIFT:
            steadied = self._steadied(causes[rows], changes[rows])
            moves = steadied if self._drift(steadied, steps) < drift else moves

        living = ~steps.terminated & is_usual[: len(inputs)]
        earning = features[: len(inputs)][living], steps.rewards[living, None]
        self._weights = np.hstack([moves, _regress(*earning, linear)[0]])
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
        return _regress(self._expand(causes), changes - jitter, self._expand.linear)[0]

    def _drift(self, moves: Any, steps: Transitions) -> float:
        """How far it has strayed from stretches of real episodes, when given their actions."""
        length = min(RETRACED_STEPS, steps.lengths.max() // 2)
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
        self._expand_state = _Expansion(states, ENDING_WAVES, self._problem.rng)
        features, last = self._expand_state(states), steps.rewards[ended]
        model = LogisticRegression(alpha=0.1, solver="lbfgs", max_iter=60, tol=1e-6)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(features[:, 1:], ended)
        prizes = _regress(features[ended], last[:, None], linear=1)[0]
        self._ending = np.column_stack([np.append(model.intercept_, model.coef_), prizes])
        self._ending, self._last_rewards = self._ending.astype(np.float32), (last.min(), last.max())


def _regress(features: Any, targets: Floats, linear: int) -> tuple[Any, Floats]:
    """Weights, and their errors on held-out rows.

    The first `linear` features are all but free of the penalty.
    """
    features, centre = features.astype(np.float64), targets.mean(axis=0)
    targets = targets - centre
    block = min(BLOCK, len(targets) // (2 * HELD_OUT_BLOCKS) or 1)
    unseen = np.arange(len(targets)) // block % HELD_OUT_BLOCKS == HELD_OUT_BLOCKS - 1
    seen_system, unseen_system = (
        (features[rows].T @ features[rows], features[rows].T @ targets[rows])
        for rows in (~unseen, unseen)
    )

    def fitted(gram: Floats, moments: Floats, penalty: float) -> Any:
        penalties = np.where(np.arange(len(gram)) < linear, 1e-4, penalty)
        return cho_solve(cho_factor(gram + np.diag(penalties)), moments)

    errors = np.array(
        [
            features[unseen] @ fitted(*seen_system, penalty) - targets[unseen]
            for penalty in PENALTIES
        ]
    )
    best = np.abs(errors).sum(axis=1).argmin(axis=0)
    whole = [seen + rest for seen, rest in zip(seen_system, unseen_system, strict=True)]
    weights = np.zeros((features.shape[1], len(best)))
    for index in np.unique(best):
        weights[:, best == index] = fitted(whole[0], whole[1][:, best == index], PENALTIES[index])
    weights[0] += centre
    return weights.astype(np.float32), errors[best, :, np.arange(len(best))].T
