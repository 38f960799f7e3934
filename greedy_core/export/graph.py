"""An ONNX graph, built a node at a time."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from ..errors import InputError

OPSETS = {"": 20, "ai.onnx.ml": 4}  # the first that can split strings
IR_VERSION = 9
MOST_BYTES = 2**31 - 2**24  # of weights: a protobuf holds 2 GB, and the nodes need some of that
STRING = np.dtype(object)

Operand = Any  # a value's name, a traced tensor, or a constant: a tensor, an array, or whole numbers


class Graph:
    """Values are known by name. A node or a constant that is added twice is kept once."""

    def __init__(self) -> None:
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._results: list[str] = []  # the value of each output
        self._nodes: dict[bytes, onnx.NodeProto] = {}
        self._constants: dict[str, onnx.TensorProto] = {}

    def input(self, name: str, dtype: np.dtype | torch.dtype, shape: Sequence[int] = ()) -> str:
        """Declare an input, of which each row has that shape."""
        declared = helper.make_tensor_value_info(name, element_type(dtype), ["rows", *shape])
        if declared not in self._inputs:
            self._inputs.append(declared)
        return name

    def output(self, name: str, value: Operand, dtype: np.dtype | torch.dtype, shape: Sequence[int] = ()) -> None:
        self._outputs.append(helper.make_tensor_value_info(name, element_type(dtype), ["rows", *shape]))
        self._results.append(self.name_of(value))

    def add(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        """Apply one of ONNX's operators, and give the name of its result."""
        return self.add_many(operator, *operands, results=1, **attributes)[0]

    def add_many(self, operator: str, *operands: Operand, results: int, **attributes: Any) -> list[str]:
        node = helper.make_node(operator, [self.name_of(operand) for operand in operands], [], **attributes)
        key = node.SerializeToString()
        if key not in self._nodes:
            node.output.extend(f"/{operator}/{len(self._nodes)}/{index}" for index in range(results))
            self._nodes[key] = node
        return list(self._nodes[key].output)

    def name_of(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        return operand.node if hasattr(operand, "node") else self._constant(operand)

    def _constant(self, values: Any) -> str:
        array = values.detach().numpy() if isinstance(values, Tensor) else np.asarray(values)
        tensor = numpy_helper.from_array(array.astype(STRING) if array.dtype.kind == "U" else array)
        tensor.name = "/constant/" + hashlib.sha256(tensor.SerializeToString()).hexdigest()[:16]
        return self._constants.setdefault(tensor.name, tensor).name

    def finished(self, metadata: dict[str, str]) -> onnx.ModelProto:
        """The whole file, without whatever no output needs."""
        needed = set(self._results)
        nodes = []
        for node in reversed(self._nodes.values()):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        constants = [tensor for name, tensor in self._constants.items() if name in needed]
        size = sum(tensor.ByteSize() for tensor in constants)
        if size > MOST_BYTES:
            raise InputError(
                f"The model's weights take {size / 1e9:.1f} GB, and an ONNX file holds 2 GB. "
                "Train it with fewer units, or with another fine-tuner than `knn`, which keeps every labelled row."
            )
        graph = helper.make_graph(self._if_any_rows(nodes[::-1]), "greedy", self._inputs, self._outputs, constants)
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="greedy")
        helper.set_model_props(model, metadata)
        return model

    def _if_any_rows(self, nodes: list[onnx.NodeProto]) -> list[onnx.NodeProto]:
        """Nodes that run these, or else give outputs with no rows. Several operators fail on an empty input."""
        copies = []
        blanks = []
        for index, (output, result) in enumerate(zip(self._outputs, self._results, strict=True)):
            tensor = output.type.tensor_type
            shape = [0, *(size.dim_value for size in tensor.shape.dim[1:])]
            copies.append(helper.make_node("Identity", [result], [f"/some/{index}"]))
            blank = helper.make_tensor("", tensor.elem_type, shape, [])
            blanks.append(helper.make_node("Constant", [], [f"/none/{index}"], value=blank))

        def branch(name: str, steps: list[onnx.NodeProto], ends: list[onnx.NodeProto]) -> onnx.GraphProto:
            pairs = zip(ends, self._outputs, strict=True)
            results = [helper.make_value_info(end.output[0], output.type) for end, output in pairs]
            return helper.make_graph([*steps, *ends], name, [], results)

        branches = {"then_branch": branch("some rows", nodes, copies), "else_branch": branch("no rows", [], blanks)}
        return [
            helper.make_node("Size", [self._inputs[0].name], ["/size"]),
            helper.make_node("Cast", ["/size"], ["/has rows"], to=onnx.TensorProto.BOOL),
            helper.make_node("If", ["/has rows"], [output.name for output in self._outputs], **branches),
        ]


def element_type(dtype: np.dtype | torch.dtype) -> int:
    """ONNX's number for that type."""
    as_numpy = torch.empty(0, dtype=dtype).numpy().dtype if isinstance(dtype, torch.dtype) else dtype
    return helper.np_dtype_to_tensor_dtype(as_numpy)
