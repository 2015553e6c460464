"""What the demonstrations alone give, by scikit-learn: the `il` baseline, L*, and the floor."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from shail.likelihood import Pairs
from shail.whitening import Whitening
from shail_protocol.episodes import Flags, Floats

INVERSE_PENALTIES = np.logspace(-1.5, 3, 10)
FOLDS = 5
MOST_VALIDATION_PAIRS = 20_000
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
    with warnings.catch_warnings():
        # With no penalty the optimum is often at infinity, and with few pairs each may have
        # an action of its own. Both are expected here.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        inverse_penalty, penalty_helps = _cross_validate(pairs[:MOST_VALIDATION_PAIRS], actions)
        cloned = _regress(pairs, actions, _model(inverse_penalty))
        likeliest = cloned if separates(pairs, cloned) else _maximise_likelihood(pairs, actions)
    if reference == "auto":
        doubt = penalty_helps and len(pairs) >= FEWEST_PAIRS_TO_DOUBT
        reference = "cross-validated" if doubt else "max-likelihood"

    # On separable pairs, scaling the weights up brings L as near to 0 as one likes.
    best = 0.0 if separates(pairs, likeliest) else float(pairs.log_likelihood(likeliest))
    if reference == "max-likelihood":
        return Fits(cloned, best, reference, likeliest, best - slack * len(pairs))
    floor = float(pairs.log_likelihood(cloned)) - slack * len(pairs)
    return Fits(cloned, best, reference, cloned, floor)


def separates(pairs: Pairs, weights: Floats) -> bool:
    return bool(pairs.margins(weights).min() > 0)


def _model(inverse_penalty: float) -> LogisticRegression:
    return LogisticRegression(C=inverse_penalty, max_iter=500, warm_start=True)


def _regress(pairs: Pairs, actions: int, model: LogisticRegression, rarity: float = 0) -> Floats:
    """Fit the model, and give weights for all the actions, demonstrated or not.

    An action never seen gets the others' mean logit less a constant, so it is never greedy, and
    at most 1 in `rarity` times as likely. By default that is once more than the pairs.
    """
    seen = np.unique(pairs.actions)
    rows = np.zeros((1, pairs.inputs.shape[1]))
    if len(seen) > 1:
        model.fit(pairs.inputs[:, :-1], pairs.actions)
        rows = np.column_stack([model.coef_, model.intercept_]).astype(np.float64)
        rows = np.vstack([-rows, rows]) / 2 if len(seen) == 2 else rows
    weights = np.tile(rows.mean(axis=0), (actions, 1))
    weights[:, -1] -= np.log((rarity or len(pairs) + 1) * max(actions - len(seen), 1))
    weights[seen] = rows
    return weights if pairs.legal is None else _restrict_to_legal(pairs, weights, model)


def _maximise_likelihood(pairs: Pairs, actions: int) -> Floats:
    """With no penalty the basis makes no difference to L, so take one that L-BFGS likes."""
    whitening = Whitening(pairs.inputs, ridge=1e-6)
    model = LogisticRegression(C=np.inf, tol=1e-6, max_iter=3000)
    return whitening.restore(_regress(whitening.pairs(pairs), actions, model, rarity=1e7))


def _restrict_to_legal(pairs: Pairs, start: Floats, model: LogisticRegression) -> Floats:
    """scikit-learn knows no masks, so carry its fit on to the masked optimum of the same loss."""

    def loss(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(start.shape)
        value, gradient = pairs.log_likelihood_and_gradient(weights)
        pull = weights / model.C
        pull[:, -1] = 0
        return (np.vdot(pull, weights) / 2 - value) / len(pairs), (pull - gradient).ravel() / len(
            pairs
        )

    options = {"maxiter": model.max_iter, "gtol": model.tol, "ftol": 1e-14}
    found = minimize(loss, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return np.asarray(found.x.reshape(start.shape))


def _cross_validate(pairs: Pairs, actions: int) -> tuple[float, bool]:
    """The inverse penalty that gets most held-out pairs right, and whether it clearly beats next
    to no penalty.

    A heavy penalty can look accurate by never taking a rare action, such as a lane change, and
    then fails in the simulator. So only penalties near the best mean recall compete, and ties
    go to the lighter one. Neighbouring pairs are near copies, so folds are unbroken blocks.
    """
    if len(np.unique(pairs.actions)) == 1:
        return INVERSE_PENALTIES[-1], False
    count = min(FOLDS, len(pairs))
    fold = np.arange(len(pairs)) * count // len(pairs)
    models = [_model(1.0) for _ in range(count)]

    def held_out_right(k: int, inverse_penalty: float) -> Flags:
        weights = _regress(pairs[fold != k], actions, models[k].set_params(C=inverse_penalty))
        return np.asarray(pairs[fold == k].agreement(weights))

    rarity, trials = 1 / np.bincount(pairs.actions)[pairs.actions], np.empty((0, len(pairs)), bool)
    for inverse_penalty in INVERSE_PENALTIES:
        right = np.concatenate([held_out_right(k, inverse_penalty) for k in range(count)])
        trials = np.vstack([trials, right])
        recall = trials @ rarity
        merit = np.where(recall >= 0.97 * recall.max(), trials.sum(axis=1), -1)
        best = np.flatnonzero(merit == merit.max())[-1]
        if _lead(trials[best], right) > 3:
            break  # Lighter penalties would only overfit more.
    return INVERSE_PENALTIES[best], _lead(trials[best], trials[-1]) > 2


def _lead(right: Flags, rival: Flags) -> float:
    """By how many standard errors one is right more often than its rival: McNemar's z."""
    return float((right.sum() - rival.sum()) / np.sqrt(max((right != rival).sum(), 1)))
