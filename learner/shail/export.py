"""A policy as an ONNX model, with its encoding, feature map and scaling inside."""

from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shail.common.storage import FORMAT_VERSION, PathLike, refuse_to_overwrite, staged, to_json
from shail.policies.encoding import Encoding
from shail.policies.feature_maps import FeatureMap, Poly2, Rbf
from shail.policies.policy import Policy
from shail_protocol.errors import UnknownNameError
from shail_protocol.extras import needing

with needing("onnx", "Exporting a policy"):
    import onnx
    from onnx import TensorProto, helper, numpy_helper

OPSET = 15
PRECISIONS = {
    "mixed": (TensorProto.FLOAT, TensorProto.DOUBLE),
    "float32": (TensorProto.FLOAT, TensorProto.FLOAT),
    "float64": (TensorProto.DOUBLE, TensorProto.DOUBLE),
}
"""The type of the inputs and outputs, and that of the arithmetic."""


def export_onnx(
    policy: Policy,
    path: PathLike,
    *,
    legal: bool = False,
    precision: str = "mixed",
    force: bool = False,
) -> None:
    """Write a model from `features` (n, d), and `legal` (n, actions) if that is set, to `action`
    (n,) and `probabilities` (n, actions).

    Where `predict` would raise an error, the action is one below the first.
    """
    if precision not in PRECISIONS:
        raise UnknownNameError.among("precision", precision, PRECISIONS)
    refuse_to_overwrite(Path(path), force)
    model = _model(policy, legal, *PRECISIONS[precision])
    with staged(Path(path)) as draft:
        draft.write_bytes(model.SerializeToString())


class _Graph:
    """Nodes in the order of their making. A value is its name."""

    def __init__(self, real: int) -> None:
        self.real = real
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._names = map("v{}".format, count())

    def __call__(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or next(self._names)
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(self, values: ArrayLike, kind: int | None = None) -> str:
        array = np.asarray(values, helper.tensor_dtype_to_np_dtype(kind or self.real))
        self.constants.append(numpy_helper.from_array(array, next(self._names)))
        return self.constants[-1].name

    def integers(self, values: ArrayLike) -> str:
        return self.constant(values, TensorProto.INT64)

    def row_sums(self, value: str, keep_axis: bool = True) -> str:
        return self("ReduceSum", value, self.integers([1]), keepdims=int(keep_axis))

    def with_constant(self, value: str) -> str:
        return self("Pad", value, self.integers([0, 0, 0, 1]), self.constant(1))


def _model(policy: Policy, legal: bool, outer: int, inner: int) -> onnx.ModelProto:
    graph, actions = _Graph(inner), len(policy.actions)
    expanded = _expand(graph, graph("Cast", "features", to=inner), policy.encoding)
    mapped = _map_features(graph, expanded, policy.feature_map)
    logits = graph("MatMul", mapped, graph.constant(policy.weights.T))
    inputs = [helper.make_tensor_value_info("features", outer, ["n", len(policy.features)])]
    if legal:
        logits = graph("Where", "legal", logits, graph.constant(-np.inf))
        inputs.append(helper.make_tensor_value_info("legal", TensorProto.BOOL, ["n", actions]))
    _choose(graph, logits, policy.first_action, outer)
    outputs = [
        helper.make_tensor_value_info("action", TensorProto.INT64, ["n"]),
        helper.make_tensor_value_info("probabilities", outer, ["n", actions]),
    ]
    model = helper.make_model_gen_version(
        helper.make_graph(graph.nodes, "policy", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="shail",
    )
    facts = {"format_version": FORMAT_VERSION} | {
        name: getattr(policy, name)
        for name in ("features", "actions", "first_action", "sample", "repeat")
    }
    helper.set_model_props(model, {name: to_json(fact).decode() for name, fact in facts.items()})
    return model


def _expand(graph: _Graph, features: str, encoding: Encoding) -> str:
    """`Encoding.expand`, with a row of NaN for an unknown category."""
    if not encoding.categorical:
        return features
    picked = graph("Gather", features, graph.integers(encoding.sources), axis=1)
    flags = graph("Cast", graph("Equal", picked, graph.constant(encoding.codes)), to=graph.real)
    expanded = graph("Where", graph.constant(encoding.is_flag, TensorProto.BOOL), flags, picked)
    known = graph("Equal", graph.row_sums(flags), graph.constant(encoding.categorical))
    return graph("Where", known, expanded, graph.constant(np.nan))


def _map_features(graph: _Graph, features: str, feature_map: FeatureMap) -> str:
    if not isinstance(feature_map, Poly2 | Rbf):
        return graph.with_constant(features)
    centred = graph("Sub", features, graph.constant(feature_map.mean))
    z = graph("Div", centred, graph.constant(feature_map.scale))
    if isinstance(feature_map, Poly2):
        terms = graph.with_constant(z)
        factors = [graph("Gather", terms, graph.integers(i), axis=1) for i in feature_map.factors]
        return graph("Mul", *factors)
    slopes, offsets = map(graph.constant, feature_map.exponent)
    own = graph("Mul", graph.row_sums(graph("Mul", z, z)), graph.constant(feature_map.gamma))
    exponents = graph("Sub", graph("Sub", graph("MatMul", z, slopes), own), offsets)
    return graph.with_constant(graph("Concat", z, graph("Exp", exponents), axis=1))


def _choose(graph: _Graph, logits: str, first_action: int, outer: int) -> None:
    probabilities = graph("Softmax", logits, axis=1)
    graph("Cast", probabilities, to=outer, output="probabilities")
    # A bad state has NaN among its logits, or only −∞. Either way this sum is NaN.
    gaps = graph("Sub", logits, graph("ReduceMax", logits, axes=[1]))
    total = graph.row_sums(graph("Exp", gaps), keep_axis=False)
    sound = graph("Greater", total, graph.constant(0.5))
    index = graph("Where", sound, graph("ArgMax", logits, axis=1, keepdims=0), graph.integers(-1))
    graph("Add", index, graph.integers(first_action), output="action")
