"""Rough fits and distances, quick enough to compare several accounts of the demonstrations."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from shail.common.seeds import generator
from shail.fitting.basis import fit_basis, standardisation
from shail.fitting.likelihood import Pairs
from shail.fitting.lists import ListPairs
from shail.fitting.regression import pull_towards_pairs
from shail.fitting.whitening import Whitening
from shail_protocol.episodes import Flags, Floats

MOST_PAIRS, MOST_NUMBERS = 1000, 200_000
FEWEST_PAIRS = 20
"""With fewer, those held out show nothing."""

_CENTRES, _PENALTY, _BLOCKS = 60, 0.1, 6


def affordable(pairs: Pairs) -> int:
    """How many of these pairs a rough fit may take."""
    numbers = pairs.inputs.size / len(pairs)
    return min(len(pairs), MOST_PAIRS, max(int(MOST_NUMBERS / numbers), FEWEST_PAIRS))


def in_basis(pairs: Pairs, features: str = "linear") -> Pairs:
    basis = fit_basis(features, pairs.inputs, generator(0, "basis"), _CENTRES, pairs.attributes)
    return replace(pairs, inputs=basis(pairs.inputs))


def rough_fit(pairs: Pairs) -> Floats:
    outputs = 1 if isinstance(pairs, ListPairs) else pairs.distribution.space.width
    zeros = np.zeros((outputs, pairs.inputs.shape[1]))
    whitening = Whitening(pairs.inputs, ridge=1e-3)
    pairs = whitening.pairs(pairs)
    weights = pull_towards_pairs(pairs, zeros, zeros, _PENALTY, 1, maxiter=25, ftol=1e-3)
    return whitening.restore(weights)


def halves(count: int) -> Flags:
    """Every other one of a few blocks, since neighbours are near copies."""
    return np.asarray(np.arange(count) * min(_BLOCKS, count) // count % 2 == 0)


def held_out_agreement(pairs: Pairs) -> Floats:
    """For each pair, of a fit to the other half."""
    first, agreement = halves(len(pairs)), np.zeros(len(pairs))
    for rows in first, ~first:
        agreement[rows] = pairs[rows].agreement(rough_fit(pairs[~rows]))
    return agreement


def chance_agreement(pairs: Pairs) -> float:
    """That of the teacher's usual action, or of any candidate."""
    if isinstance(pairs, ListPairs):
        return float(np.mean(1 / pairs.legal.sum(axis=1)))
    blind = replace(pairs, inputs=np.ones((len(pairs), 2)))
    return float(blind.agreement(rough_fit(blind)).mean())


def states_of(pairs: Pairs) -> Floats:
    """A row of inputs for each pair: with candidates, the chosen one's."""
    return pairs.inputs[pairs.targets[:, 0] == 1] if isinstance(pairs, ListPairs) else pairs.inputs


def unlike(states: Floats, known: Floats) -> Flags:
    """Which states lie further from the known ones than most of those do from their other half.

    Where the known ones never differ in an input, any real change in it is far.
    """
    if len(known) < 2:
        return np.ones(len(states), bool)
    is_narrow = (np.ptp(known, axis=0) == 0) & (np.ptp(states, axis=0) > 0)
    scale = np.where(is_narrow, standardisation(states)[1] / 10, standardisation(known)[1])
    states, known, first = states / scale, known / scale, halves(len(known))
    within = cdist(known[first], known[~first])
    usual = np.quantile(np.append(within.min(axis=0), within.min(axis=1)), 0.9)
    return np.asarray(cdist(states, known).min(axis=1) > usual)
