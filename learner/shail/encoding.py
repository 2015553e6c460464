"""From features as users have them to a policy's inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shail.feature_maps import FeatureMap, Linear
from shail_protocol.environment import Feature
from shail_protocol.episodes import Floats
from shail_protocol.errors import ShailError, UnknownNameError, listing


class Encoding:
    """φ in full. Each categorical feature becomes, in its place, a 0/1 column for each category,
    and the feature map is applied to the result."""

    def __init__(self, features: Sequence[Feature], feature_map: FeatureMap | None = None) -> None:
        self.features, self.feature_map = features, feature_map or Linear()
        self._codes = {
            column: np.array(list(feature.codes.values()))
            for column, feature in enumerate(features)
            if feature.categories
        }
        self.is_plain = not self._codes and isinstance(self.feature_map, Linear)
        """Whether the inputs are just the features and 1, as `Rollout` requires."""

    def __call__(self, features: Floats) -> Floats:
        return self.feature_map(self.expand(features))

    @property
    def names(self) -> list[str]:
        """The name of each column that `expand` gives."""
        return [
            f"{feature.name}={category}" if category else feature.name
            for feature in self.features
            for category in feature.categories or [""]
        ]

    def expand(self, features: Floats) -> Floats:
        if not self._codes:
            return features
        parts, start = [], 0
        for column, codes in self._codes.items():
            flags = features[:, [column]] == codes
            if not (known := flags.any(axis=1)).all():
                raise self._unknown(column, f"{features[known.argmin(), column]:g}")
            parts += [features[:, start:column], flags]
            start = column + 1
        return np.hstack([*parts, features[:, start:]], dtype=np.float64)

    def numbers(self, features: ArrayLike) -> Floats:
        """Checked numbers, (n, d) or (d,), from values in which categories may have their names."""
        try:
            array = np.asarray(features, np.float64)
        except (TypeError, ValueError):
            array = np.array(features, object)
        if array.ndim == 0:
            array = array[None]
        if array.ndim > 2 or array.shape[-1] != len(self.features):
            raise ShailError(
                f"The features have shape {array.shape}. Give {len(self.features)} values for each "
                f"state: {listing(feature.name for feature in self.features)}."
            )
        if array.dtype == object:
            columns = enumerate(np.atleast_2d(array).T)
            array = np.transpose([self._decode(*column) for column in columns]).reshape(array.shape)
        if not np.isfinite(array).all():
            raise ShailError("The features hold NaN or an infinity. Give finite numbers.")
        return array

    def _decode(self, column: int, values: Sequence[Any]) -> list[float]:
        codes, numbers = self.features[column].codes, []
        for value in values:
            try:
                numbers.append(float(codes.get(value, value)))
            except (TypeError, ValueError):
                if codes:
                    raise self._unknown(column, str(value)) from None
                name = self.features[column].name
                raise ShailError(f"The feature {name} is {value!r}. Give a number.") from None
        return numbers

    def _unknown(self, column: int, value: str) -> ShailError:
        feature = self.features[column]
        return UnknownNameError.among(f"category of {feature.name}", value, feature.categories)
