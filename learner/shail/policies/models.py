"""From a policy's inputs to its outputs: logits, and numbers in the simulator's own units."""

from typing import Any

from msgspec import Struct

from shail.policies.feature_maps import Array, FeatureMap, Linear
from shail.policies.tree import TreeModel
from shail_protocol.acting import Layers, perceptron


class LinearModel(Struct, frozen=True, eq=False, tag="linear", tag_field="kind"):
    """weights · φ(inputs)."""

    feature_map: FeatureMap
    weights: Array  # (outputs, φ)

    def __call__(self, inputs: Array) -> Array:
        outputs: Array = self.feature_map(inputs).dot(self.weights.T)
        return outputs

    @property
    def kind(self) -> str:
        return "linear"

    @property
    def is_plain(self) -> bool:
        """Whether a server can compute it."""
        return isinstance(self.feature_map, Linear)

    @property
    def layers(self) -> tuple[tuple[Array, Array], ...]:
        return ()

    @property
    def width(self) -> int:
        """About the most numbers that it makes of one row."""
        return max(int(self.weights.shape[1]), 64)


class NetworkModel(Struct, frozen=True, eq=False, tag="network", tag_field="kind"):
    """A linear term plus a small network, which starts training at zero."""

    weights: Array  # (outputs, inputs + 1)
    layers: tuple[tuple[Array, Array], ...]

    def __call__(self, inputs: Array) -> Array:
        outputs: Array = forward(self.weights, self.layers, inputs)
        return outputs

    @property
    def kind(self) -> str:
        return "network"

    @property
    def is_plain(self) -> bool:
        return True

    @property
    def width(self) -> int:
        return max(int(self.weights.shape[1]), 64)


type WeightedModel = LinearModel | NetworkModel
type Model = LinearModel | NetworkModel | TreeModel


def forward(weights: Any, layers: Layers, inputs: Any) -> Any:
    """The outputs of a `NetworkModel`, for NumPy and JAX alike. With no layers it is linear."""
    outputs = inputs @ weights[:, :-1].T + weights[:, -1]
    return outputs + perceptron(layers, inputs) if layers else outputs
