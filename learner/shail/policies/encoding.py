"""From features as users have them to a policy's inputs."""

from collections.abc import Sequence
from functools import cached_property
from math import isfinite, prod
from typing import Any

import numpy as np

from shail.data.nested import Nesting
from shail.data.vocabulary import Vocabulary, vocabulary_of
from shail_protocol.environment import Feature
from shail_protocol.episodes import Floats
from shail_protocol.errors import ShailError, listing


class Encoding:
    """Each categorical feature becomes, in its place, a 0/1 column for each category."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self.features = features
        codes = [list(map(float, feature.codes.values())) or [np.nan] for feature in features]
        self.sources = np.repeat(np.arange(len(features)), list(map(len, codes)))
        """For each column that `expand` gives, the feature that it is made of."""
        self.codes = np.array([code for some in codes for code in some], np.float64)
        """For each, the category that it flags, or NaN."""
        self.is_flag = ~np.isnan(self.codes)
        self.categorical = sum(bool(feature.categories) for feature in features)
        """How many features have categories."""

    @property
    def names(self) -> list[str]:
        """The name of each column that `expand` gives."""
        return [
            f"{feature.name}={category}" if category else feature.name
            for feature in self.features
            for category in feature.categories or [""]
        ]

    def expand(self, features: Floats) -> Floats:
        """From (..., d) to (..., len(names))."""
        if not self.categorical:
            return features
        columns = np.asarray(features, np.float64).take(self.sources, axis=-1)
        flags = columns == self.codes
        if np.count_nonzero(flags) * len(self.features) != self.categorical * features.size:
            self._decode(features)  # A category is unknown, and this raises an error that names it.
        np.copyto(columns, flags, where=self.is_flag)
        return columns

    def numbers(self, features: Any) -> Floats:
        """Checked numbers, (n, d) or (d,), from arrays, observations, or values by name.

        Categories may have their names.
        """
        array = self._nesting.array(features)
        if array.ndim not in (1, 2) or array.shape[-1] != len(self.features):
            array = self._reshaped(array)
        if array.dtype.kind not in "biuf" or np.count_nonzero(np.isfinite(array)) != array.size:
            return self._decode(array)
        return array.astype(np.float64, copy=False)

    def _reshaped(self, array: np.ndarray) -> np.ndarray:
        """An observation may be a single number, or have several axes."""
        count = len(self.features)
        if array.ndim > 2 and prod(array.shape[1:]) == count:
            return array.reshape(-1, count)
        if array.size == count:
            return array.reshape(count)
        raise ShailError(
            f"The features have shape {array.shape}. Give {count} values for each "
            f"state: {listing(feature.name for feature in self.features)}."
        )

    @cached_property
    def _nesting(self) -> Nesting:
        return Nesting.of_features(self.features)

    @cached_property
    def _vocabularies(self) -> list[Vocabulary]:
        return list(map(vocabulary_of, self.features))

    def _decode(self, array: np.ndarray) -> Floats:
        if array.ndim == 1 and array.dtype.kind in "OU":  # Quicker for one state than columns are.
            pairs = zip(self._vocabularies, array.tolist(), strict=True)
            state = [vocabulary.number(value) for vocabulary, value in pairs]
            if isfinite(sum(state)):
                return np.array(state, np.float64)
        numbers = np.empty(array.shape)
        for at, vocabulary in enumerate(self._vocabularies):

            def place(row: int, name: str = self.features[at].name) -> str:
                return f"Feature {name}" + (f" of state {row}" if array.ndim > 1 else "")

            np.atleast_2d(numbers)[:, at] = vocabulary.numbers(np.atleast_2d(array)[:, at], place)
        return numbers
