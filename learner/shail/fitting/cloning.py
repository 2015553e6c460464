"""What the demonstrations alone give: the `il` baseline, L*, and the floor."""

import warnings
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning

from shail.fitting.likelihood import Pairs
from shail.fitting.regression import maximise_likelihood, penalised_model, regress
from shail_protocol.episodes import Flags, Floats

PENALTIES = np.logspace(1.5, -3, 10)
FOLDS = 5
MOST_VALIDATION_PAIRS = 20_000
HUGE = 4 * 10**6
"""Numbers in the inputs. With more, two folds are all that we can afford to hold out."""
FEWEST_PAIRS_TO_DOUBT = 100
"""Below this, held-out pairs are too few to overrule the paper's floor."""


@dataclass(frozen=True)
class Fits:
    cloned: Floats
    """The weights of `il`."""
    best_log_likelihood: float
    reference: str
    reference_weights: Floats
    floor: float


def fit(pairs: Pairs, actions: int, reference: str, slack: float) -> Fits:
    unchecked = config_context(assume_finite=True, skip_parameter_validation=True)
    with unchecked, warnings.catch_warnings():
        # With no penalty the optimum is often at infinity, and with few pairs each may have
        # an action of its own. Both are expected here.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        validation = CrossValidation(pairs[:MOST_VALIDATION_PAIRS], actions)
        pairs = pairs.merged()
        cloned = regress(pairs, actions, validation.model)
        perfect = separates(pairs, cloned)
        likeliest = cloned if perfect else maximise_likelihood(pairs, actions)
        if reference == "auto":
            doubt = (
                pairs.total >= FEWEST_PAIRS_TO_DOUBT and not perfect and validation.penalty_helps()
            )
            reference = "cross-validated" if doubt else "max-likelihood"

    # On separable pairs, scaling the weights up brings L as near to 0 as one likes.
    best = 0.0 if separates(pairs, likeliest) else float(pairs.log_likelihood(likeliest))
    if reference == "max-likelihood":
        return Fits(cloned, best, reference, likeliest, best - slack * pairs.total)
    floor = float(pairs.log_likelihood(cloned)) - slack * pairs.total
    return Fits(cloned, best, reference, cloned, floor)


def separates(pairs: Pairs, weights: Floats) -> bool:
    return bool(pairs.margins(weights).min() > 1e-3)


class CrossValidation:
    """Chooses the penalty that gets most held-out pairs right. `model` has it.

    A heavy penalty can look accurate by never taking a rare action, such as a lane change, and
    then fails in the simulator. So only penalties near the best mean recall compete, and ties
    go to the lighter one. Neighbouring pairs are near copies, so folds are unbroken blocks.
    """

    def __init__(self, pairs: Pairs, actions: int) -> None:
        self._pairs, self._actions = pairs, actions
        self.model, self._right = penalised_model().set_params(alpha=PENALTIES[-1]), None
        count = min(FOLDS, len(pairs))
        fold = np.arange(len(pairs)) * count // len(pairs)
        huge = pairs.inputs.size > HUGE
        self._held_out = [fold == k for k in range(2 if huge else count)]
        if count > 1:
            self._choose(cautious=huge)

    def penalty_helps(self) -> bool:
        """Whether the fit with no penalty clearly gets fewer held-out pairs right."""
        assert self._right is not None
        pairs, rival = self._pairs, np.empty(0, bool)
        for rows in self._held_out:
            weights = maximise_likelihood(pairs[~rows], self._actions)
            rival = np.append(rival, pairs[rows].agreement(weights))
            if (lead := _lead(self._right[: len(rival)], rival)) > 4:
                break  # So clear that more folds are a waste.
        return lead > 2

    def _choose(self, cautious: bool) -> None:
        """Few folds are noisy, so a cautious choice is the heaviest penalty near the best."""
        pairs, shown = self._pairs, self._pairs.actions[np.any(self._held_out, axis=0)]
        rarity = 1 / np.bincount(shown)[shown]
        models, fitted = [penalised_model() for _ in self._held_out], []
        trials = np.empty((0, len(shown)), bool)
        for penalty in PENALTIES:
            right, own_accuracy = [], 0.0
            for rows, model in zip(self._held_out, models, strict=True):
                model.alpha = penalty
                agreement = pairs.agreement(regress(pairs[~rows], self._actions, model))
                right.append(agreement[rows])
                own_accuracy += agreement[~rows].mean() / len(models)
            trials = np.vstack([trials, np.concatenate(right)])
            fitted.append(deepcopy(models[0]))
            recall = trials @ rarity
            merit = np.where(recall >= 0.97 * recall.max(), trials.sum(axis=1), -1)
            best = np.flatnonzero(merit == merit.max())[-1]
            if _lead(trials[best], trials[-1]) > 3 and own_accuracy > 0.95:
                break  # This is overfitting, and lighter penalties would only add to it.
        if cautious:
            best = next(
                k for k in np.flatnonzero(merit >= 0) if _lead(trials[best], trials[k]) < 1.5
            )
        # A fit that stops at its tolerance depends on its start, so the last one goes on from here.
        self.model, self._right = fitted[best], trials[best]


def _lead(right: Flags, rival: Flags) -> float:
    """By how many standard errors one is right more often than its rival: McNemar's z."""
    return float((right.sum() - rival.sum()) / np.sqrt(max((right != rival).sum(), 1)))
