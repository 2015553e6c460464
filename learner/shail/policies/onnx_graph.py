"""An ONNX graph, written as nested calls."""

from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from shail_protocol.extras import needing

with needing("onnx", "Exporting a policy"):
    import onnx
    from onnx import helper, numpy_helper

OPSET = 15

type Shape = tuple[int | str, ...]
"""That of one state's row. A tensor has a leading axis for the states. A name is any size."""


class Graph:
    """Nodes in the order of their making. A value is its name."""

    def __init__(self, outer: str, inner: str) -> None:
        """The dtype of the real inputs and outputs, and that of the arithmetic."""
        self.outer, self.inner = outer, inner
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._names = map("v{}".format, count())

    def __call__(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = next(self._names)
        self._nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def input(self, name: str, shape: Shape, dtype: str) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, _type(dtype), ["n", *shape]))
        return name

    def output(self, name: str, value: str, shape: Shape, dtype: str) -> None:
        self._nodes.append(helper.make_node("Cast", [value], [name], to=_type(dtype)))
        self._outputs.append(helper.make_tensor_value_info(name, _type(dtype), ["n", *shape]))

    def constant(self, values: ArrayLike, dtype: str | None = None) -> str:
        array = np.asarray(values, dtype or self.inner)
        self._constants.append(numpy_helper.from_array(array, next(self._names)))
        return self._constants[-1].name

    def integers(self, values: ArrayLike) -> str:
        return self.constant(values, "int64")

    def cast(self, value: str, dtype: str | None = None) -> str:
        return self("Cast", value, to=_type(dtype or self.inner))

    def columns(self, value: str, places: ArrayLike, axis: int = 1) -> str:
        return self("Gather", value, self.integers(places), axis=axis)

    def reshaped(self, value: str, shape: tuple[int, ...]) -> str:
        return self("Reshape", value, self.integers([-1, *shape]))

    def row_sums(self, value: str) -> str:
        return self("ReduceSum", value, self.integers([1]))

    def with_constant(self, value: str) -> str:
        return self("Pad", value, self.integers([0, 0, 0, 1]), self.constant(1))

    def model(self, metadata: dict[str, str]) -> onnx.ModelProto:
        used = {name for node in self._nodes for name in node.input}
        constants = [constant for constant in self._constants if constant.name in used]
        model = helper.make_model_gen_version(
            helper.make_graph(self._nodes, "policy", self._inputs, self._outputs, constants),
            opset_imports=[helper.make_opsetid("", OPSET)],
            producer_name="shail",
        )
        helper.set_model_props(model, metadata)
        return model


def _type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
