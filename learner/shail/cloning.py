"""What the demonstrations alone give, by scikit-learn: the `il` baseline, L*, and the floor."""

import warnings
from dataclasses import dataclass

import numpy as np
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
        folds = _folds(pairs[:MOST_VALIDATION_PAIRS])
        inverse_penalty, held_out_right = _cross_validate(folds, actions)
        cloned = _regress(pairs, actions, _model(inverse_penalty))
        likeliest = _maximise_likelihood(pairs, actions)
        if reference == "auto":
            doubt = len(pairs) >= FEWEST_PAIRS_TO_DOUBT and _overfits(
                folds, held_out_right, actions
            )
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
    return weights


def _maximise_likelihood(pairs: Pairs, actions: int) -> Floats:
    """With no penalty the basis makes no difference to L, so take one that L-BFGS likes."""
    whitening = Whitening(pairs.inputs, ridge=1e-6)
    model = LogisticRegression(C=np.inf, tol=1e-6, max_iter=3000)
    return whitening.restore(_regress(whitening.pairs(pairs), actions, model, rarity=1e7))


def _folds(pairs: Pairs) -> list[tuple[Pairs, Pairs]]:
    """Training and held-out pairs. Neighbours are near copies, so folds are unbroken blocks."""
    count = min(FOLDS, len(pairs))
    fold = np.arange(len(pairs)) * count // len(pairs)
    return [(pairs[fold != k], pairs[fold == k]) for k in range(count) if count > 1]


def _cross_validate(folds: list[tuple[Pairs, Pairs]], actions: int) -> tuple[float, list[Flags]]:
    """The inverse penalty that gets most held-out pairs right, and which it gets, by fold.

    A heavy penalty can look accurate by never taking a rare action, such as a lane change, and
    then fails in the simulator. So only penalties near the best mean recall compete, and ties
    go to the lighter one.
    """
    if not folds:
        return INVERSE_PENALTIES[-1], []
    truth = np.concatenate([held_out.actions for _, held_out in folds])
    weight = 1 / np.bincount(truth)[truth]
    models = [_model(1.0) for _ in folds]
    trials: list[list[Flags]] = []
    accuracy, recall = np.zeros((2, len(INVERSE_PENALTIES)))
    for index, inverse_penalty in enumerate(INVERSE_PENALTIES):
        for model in models:
            model.set_params(C=inverse_penalty)
        trials.append(
            [
                held_out.agreement(_regress(training, actions, model))
                for (training, held_out), model in zip(folds, models, strict=True)
            ]
        )
        right = np.concatenate(trials[-1])
        accuracy[index], recall[index] = right.sum(), weight @ right
        if _lead(np.concatenate(trials[recall.argmax()]), right) > 3:
            break  # Lighter penalties only overfit more.
    merit = np.where(recall >= 0.97 * recall.max(), accuracy, -1)[: len(trials)]
    best = np.flatnonzero(merit == merit.max())[-1]
    return INVERSE_PENALTIES[best], trials[best]


def _overfits(folds: list[tuple[Pairs, Pairs]], penalised: list[Flags], actions: int) -> bool:
    """Whether the fit with no penalty clearly gets fewer held-out pairs right."""
    unpenalised = []
    for training, held_out in folds:
        unpenalised.append(held_out.agreement(_maximise_likelihood(training, actions)))
        lead = _lead(np.concatenate(penalised[: len(unpenalised)]), np.concatenate(unpenalised))
        if lead > 4:
            break  # So clear that more folds are a waste.
    return lead > 2


def _lead(right: Flags, rival: Flags) -> float:
    """By how many standard errors one is right more often than its rival: McNemar's z."""
    return float((right.sum() - rival.sum()) / np.sqrt(max((right != rival).sum(), 1)))
