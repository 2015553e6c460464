"""What the demonstrations alone give a linear policy: cloning, L*, and the floor."""

import warnings
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgWarning
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning

from shail.fitting import held_out
from shail.fitting.held_out import CLEAR, lead
from shail.fitting.likelihood import Pairs
from shail.fitting.regression import maximise_likelihood, penalised_model, regress, regress_numbers
from shail.policies.distributions import Distribution
from shail_protocol.episodes import Flags, Floats

PENALTIES = np.logspace(1.5, -3, 10)
HUGE = 4 * 10**6
"""Numbers in the inputs. With more, two folds are all that we can afford to hold out."""

LEAST_SPREAD = 0.3
"""In standard units. A teacher who is copied without error still leaves this much to be drawn."""


@dataclass(frozen=True)
class Fits:
    distribution: Distribution
    """With the spreads that held-out pairs show."""
    cloned: Floats
    agreement: Floats
    """Of cloning with the first pairs, each while it was held out."""
    best_log_likelihood: float
    reference: str
    reference_weights: Floats
    floor: float


class _PartFit(NamedTuple):
    """Of one part that has choices, or of all the numbers."""

    cloned: Floats
    log_likelihood: float
    likeliest: Floats
    best_log_likelihood: float
    agreement: Floats
    overfits: bool
    """Whether the likeliest weights should not set the floor."""


def fit(pairs: Pairs, reference: str, slack: float) -> Fits:
    """The parts of an action are independent, so each has a fit of its own."""
    distribution, space = pairs.distribution, pairs.distribution.space
    unchecked = config_context(assume_finite=True, skip_parameter_validation=True)
    with unchecked, warnings.catch_warnings():
        # With no penalty the optimum is often at infinity or not unique, and with few pairs each
        # may have an action of its own. All are expected here.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", LinAlgWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        parts = [_fit_choice(pairs.only([at]), reference == "auto") for at in space.choices]
        if numbers := space.numbers.tolist():
            fitted, spreads = zip(*_fits_of_numbers(pairs, numbers), strict=True)
            parts += fitted
            distribution = replace(distribution, spreads=np.concatenate(spreads))

    doubts = [part.overfits or reference == "cross-validated" for part in parts]
    doubts = [doubt and reference != "max-likelihood" for doubt in doubts]
    reference = "cross-validated" if any(doubts) else "max-likelihood"
    chosen = list(zip(parts, doubts, strict=True))
    weights = np.vstack([part.cloned if doubt else part.likeliest for part, doubt in chosen])
    level = sum(p.log_likelihood if doubt else p.best_log_likelihood for p, doubt in chosen)
    cloned, best = np.vstack([p.cloned for p in parts]), sum(p.best_log_likelihood for p in parts)
    agreement = np.sum([part.agreement for part in parts], axis=0) / len(space.parts)
    floor = float(level - slack * pairs.total)
    return Fits(distribution, cloned, agreement, best, reference, weights, floor)


def separates(pairs: Pairs, weights: Floats) -> bool:
    """Whether every choice is right."""
    return bool(pairs.margins(weights).min() > 1e-3)


def _folds(pairs: Pairs) -> list[Flags]:
    """None where a single pair leaves nothing to fit."""
    count = 0 if len(pairs) == 1 else 2 if pairs.inputs.size > HUGE else None
    return held_out.folds(len(pairs))[:count]


def _fit_choice(pairs: Pairs, may_doubt: bool) -> _PartFit:
    validation = CrossValidation(pairs[: held_out.MOST_PAIRS])
    pairs = pairs.merged()
    cloned = regress(pairs, validation.model)
    perfect = separates(pairs, cloned)
    likeliest = cloned if perfect else maximise_likelihood(pairs)
    # On separable pairs, scaling the weights up brings L as near to 0 as one likes.
    best = 0.0 if separates(pairs, likeliest) else float(pairs.log_likelihood(likeliest))
    doubtful = may_doubt and pairs.total >= held_out.FEWEST_PAIRS and not perfect
    overfits = doubtful and validation.penalty_helps()
    return _PartFit(
        cloned, float(pairs.log_likelihood(cloned)), likeliest, best, validation.right, overfits
    )


def _fits_of_numbers(pairs: Pairs, numbers: list[int]) -> Iterator[tuple[_PartFit, Floats]]:
    """One for all, or with gates one for each, from the pairs in which its gate is open."""
    usual = {gate.part: gate.value for gate in pairs.distribution.gates}
    if not usual:
        yield _fit_numbers(pairs.only(numbers))
        return
    judged = sum(map(np.count_nonzero, _folds(pairs[: held_out.MOST_PAIRS])))
    for at in numbers:
        rows = np.flatnonzero(pairs.actions[:, at] != usual.get(at, np.nan))
        part, spreads = _fit_numbers(pairs[rows].only([at]))
        agreement = np.ones(len(pairs))
        agreement[rows[: len(part.agreement)]] = part.agreement
        yield part._replace(agreement=agreement[:judged]), spreads


def _fit_numbers(pairs: Pairs) -> tuple[_PartFit, Floats]:
    """With the penalty that leaves the least held-out error, and the spreads that it leaves."""
    some, count = pairs[: held_out.MOST_PAIRS], len(pairs.distribution.spreads)

    def squared_errors(penalty: float) -> Floats:
        errors = [np.zeros((0, count))]
        for rows in _folds(some):
            outputs = some[rows].products(regress_numbers(some[~rows], penalty))
            errors.append(pairs.distribution.mean(outputs) - some.targets[rows])
        return np.vstack(errors) ** 2

    trials = [squared_errors(penalty) for penalty in PENALTIES]
    best = int(np.argmin([errors.sum() for errors in trials]))
    spreads = np.sqrt(trials[best].sum(axis=0) / max(len(trials[best]), 1)).clip(LEAST_SPREAD, 1)
    pairs = replace(pairs, distribution=replace(pairs.distribution, spreads=spreads))
    cloned, likeliest = regress_numbers(pairs, PENALTIES[best]), regress_numbers(pairs, 1e-6)
    own, most = (float(pairs.log_likelihood(weights)) for weights in (cloned, likeliest))
    # Along a trajectory the inputs move together, so with no penalty the weights run wild.
    return _PartFit(cloned, own, likeliest, most, (1 - trials[best]).sum(axis=1), True), spreads


class CrossValidation:
    """Chooses the penalty that gets most held-out choices right. `model` has it.

    A heavy penalty can look accurate by never taking a rare action, such as a lane change, and
    then fails in the simulator. So only penalties near the best mean recall compete, and ties
    go to the lighter one.
    """

    def __init__(self, pairs: Pairs) -> None:
        self._pairs, self._held_out = pairs, _folds(pairs)
        self.model, self.right = penalised_model().set_params(alpha=PENALTIES[-1]), np.zeros(0)
        if self._held_out:
            self._choose(cautious=pairs.inputs.size > HUGE)

    def penalty_helps(self) -> bool:
        """Whether the fit with no penalty clearly gets fewer held-out pairs right."""
        pairs, rival = self._pairs, np.zeros(0)
        for rows in self._held_out:
            rival = np.append(rival, pairs[rows].agreement(maximise_likelihood(pairs[~rows])))
            if lead(self.right, rival) > 2 * CLEAR:
                break  # So clear that more folds are a waste.
        return lead(self.right, rival) > CLEAR

    def _choose(self, cautious: bool) -> None:
        """Few folds are noisy, so a cautious choice is the heaviest penalty near the best."""
        pairs, rarity = self._pairs, self._pairs[np.any(self._held_out, axis=0)].rarities
        models, fitted = [penalised_model() for _ in self._held_out], []
        trials = np.empty((0, len(rarity)))
        for penalty in PENALTIES:
            right, own_accuracy = [], 0.0
            for rows, model in zip(self._held_out, models, strict=True):
                model.alpha = penalty
                agreement = pairs.agreement(regress(pairs[~rows], model))
                right.append(agreement[rows])
                own_accuracy += agreement[~rows].mean() / len(models)
            trials = np.vstack([trials, np.concatenate(right)])
            fitted.append(deepcopy(models[0]))
            recall = trials @ rarity
            merit = np.where(recall >= 0.97 * recall.max(), trials.sum(axis=1), -1)
            best = np.flatnonzero(merit == merit.max())[-1]
            if lead(trials[best], trials[-1]) > 3 and own_accuracy > 0.95:
                break  # This is overfitting, and lighter penalties would only add to it.
        if cautious:
            best = next(
                k for k in np.flatnonzero(merit >= 0) if lead(trials[best], trials[k]) < 1.5
            )
        # A fit that stops at its tolerance depends on its start, so the last one goes on from here.
        self.model, self.right = fitted[best], trials[best]
