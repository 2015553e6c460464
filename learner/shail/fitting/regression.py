"""scikit-learn's regressions, made to give weights for every output."""

from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression, Ridge

from shail.fitting.likelihood import Pairs
from shail.fitting.lists import ListPairs
from shail.fitting.whitening import Whitening
from shail_protocol.episodes import Floats

_LARGE = 10**5
"""Numbers in the inputs. A penalised fit of more uses float32, which halves its time."""


def penalised_model() -> LogisticRegression:
    """Each of its fits starts from the last."""
    return LogisticRegression(solver="lbfgs", max_iter=500, warm_start=True)


def regress(pairs: Pairs, model: LogisticRegression) -> Floats:
    """Fit the model to a single choice, and give weights for all actions, demonstrated or not."""
    return _fit(model, pairs, rarity=pairs.total + 1)


def maximise_likelihood(pairs: Pairs) -> Floats:
    """With no penalty the basis makes no difference to L, so take one that L-BFGS likes."""
    whitening = Whitening(pairs.inputs, ridge=1e-6)
    model = LogisticRegression(alpha=0, solver="lbfgs", tol=1e-6, max_iter=3000)
    return whitening.restore(_fit(model, whitening.pairs(pairs), rarity=1e7))


def regress_numbers(pairs: Pairs, penalty: float) -> Floats:
    """Ridge regression, carried on to the optimum in which actions at a bound are censored."""
    model = Ridge(penalty, solver="cholesky").fit(pairs.inputs[:, :-1], pairs.targets, pairs.counts)
    weights = np.column_stack([np.atleast_2d(model.coef_), model.intercept_])
    numbers = pairs.distribution.numbers
    if numbers.errors(pairs.products(weights), pairs.targets).all():
        return weights
    penalties = penalty / numbers.spreads[:, None] ** 2
    return _refine(pairs, weights, penalties, maxiter=200, gtol=1e-6)


def pull_towards_pairs(
    pairs: Pairs, start: Floats, centre: Floats, stiffness: Any, pull: float, **options: float
) -> Floats:
    """Minimise ½·Σ stiffness·(θ − centre)² − pull·L(θ). The options are those of L-BFGS."""

    def loss(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(start.shape)
        value, gradient = pairs.log_likelihood_and_gradient(weights)
        tension = stiffness * (weights - centre)
        energy = (tension * (weights - centre)).sum() / 2
        return energy - pull * value, (tension - pull * gradient).ravel()

    settings: Any = options
    found = minimize(loss, start.ravel(), jac=True, method="L-BFGS-B", options=settings)
    return np.asarray(found.x.reshape(start.shape))


def _fit(model: LogisticRegression, pairs: Pairs, rarity: float) -> Floats:
    """An action never seen gets the others' mean logit less a constant, so it is never greedy, and
    at most 1 in `rarity` times as likely."""
    options = {"maxiter": model.max_iter, "gtol": model.tol}
    if isinstance(pairs, ListPairs):
        return _refine(pairs, np.zeros((1, pairs.inputs.shape[1])), model.alpha, **options)
    seen, values = np.unique(pairs.actions), pairs.inputs[:, :-1]
    rows, actions = np.zeros((1, pairs.inputs.shape[1])), pairs.distribution.space.logits
    if len(seen) > 1:
        model.warm_start &= np.array_equal(getattr(model, "classes_", seen), seen)
        # Centring changes nothing but the intercept, and L-BFGS converges sooner.
        mean = np.average(values, axis=0, weights=pairs.counts)
        kind = np.float32 if model.alpha and pairs.inputs.size > _LARGE else np.float64
        model.fit(
            np.subtract(values, mean, out=np.empty(values.shape, kind)), pairs.actions, pairs.counts
        )
        rows = np.column_stack([model.coef_, model.intercept_ - model.coef_ @ mean])
        rows = np.vstack([-rows, rows]) / 2 if len(seen) == 2 else rows
    weights = np.tile(rows.mean(axis=0), (actions, 1))
    weights[:, -1] -= np.log(rarity * max(actions - len(seen), 1))
    weights[seen] = rows
    if pairs.legal is None:
        return weights
    return _refine(pairs, weights, model.alpha, **options)


def _refine(pairs: Pairs, start: Floats, penalty: Any, **options: float) -> Floats:
    """scikit-learn knows no masks, bounds or lists, so carry a fit on to the optimum with them."""
    stiffness = np.append(np.ones(start.shape[1] - 1), 0) * penalty / pairs.total
    options["ftol"] = 1e-14
    return pull_towards_pairs(pairs, start, 0 * start, stiffness, 1 / pairs.total, **options)
