"""Reads how an .onnx file is quantised, in the forms that ONNX Runtime's tools write."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch

from difftest.core.quantisation import Format, Scheme

# The products of integers. Each has the position of its weight, and of the weight's scale or zero point.
_DYNAMIC = {
    "MatMulInteger": (1, 3),
    "ConvInteger": (1, 3),
    "DynamicQuantizeMatMul": (1, 2),
    "MatMulIntegerToFloat": (1, 3),
    "QAttention": (1, 4),
}
_CALIBRATED = {"QLinearConv": (3, 4), "QLinearMatMul": (3, 4), "QGemm": (3, 4)}
_OTHERS = ("QuantizeLinear", "DequantizeLinear", "MatMulNBits")
# What may lie between a stored weight and the node that turns it into floats.
_CARRIERS = ("QuantizeLinear", "Gather", "Transpose", "Reshape", "Identity")
_FLOATS = {"float8_e4m3fn": torch.float8_e4m3fn, "float8_e5m2": torch.float8_e5m2}
_BYTE = Format(8, symmetric=False)
_ON_INT8 = 4  # the `accuracy_level` at which MatMulNBits quantises its input too


def scheme(path: str) -> Scheme | None:
    """None if the file is not quantised."""
    import onnx

    graphs = list(_graphs(onnx.load(path, load_external_data=False).graph))
    if not any(node.op_type in (*_DYNAMIC, *_CALIBRATED, *_OTHERS) for graph in graphs for node in graph.node):
        return None
    return _Reader(list(_graphs(onnx.load(path).graph))).scheme()


def _graphs(graph: Any) -> Iterator[Any]:
    yield graph
    for attribute in (attribute for node in graph.node for attribute in node.attribute if attribute.HasField("g")):
        yield from _graphs(attribute.g)


def _stored(graphs: list[Any]) -> dict[str, Any]:
    """The initialisers and constants, by name."""
    found = {item.name: item for graph in graphs for item in graph.initializer}
    constants = (node for graph in graphs for node in graph.node if node.op_type == "Constant")
    return found | {node.output[0]: node.attribute[0].t for node in constants if node.attribute[0].HasField("t")}


class _Reader:
    """Goes through the nodes of a file's graphs, and collects the formats that they use."""

    def __init__(self, graphs: list[Any]) -> None:
        self._nodes, self._stored = [node for graph in graphs for node in graph.node], _stored(graphs)
        self._makers = {name: node for node in self._nodes for name in node.output}

    def scheme(self) -> Scheme | None:
        weights: list[tuple[int, Format]] = []
        activations: list[Format] = []
        products = calibrated = False
        for node in self._nodes:
            given, named = [*node.input, *[""] * 5], {item.name: item.i for item in node.attribute}
            if places := _DYNAMIC.get(node.op_type) or _CALIBRATED.get(node.op_type):
                weight = self._weight(given[places[0]], given[places[1]], given[places[0]])
                weights += weight
                products |= not weight
                activations.append(_BYTE)
            elif node.op_type == "DequantizeLinear":
                weights += self._weight(given[0], given[1], given[0] if given[0] in self._stored else given[2])
            elif node.op_type == "QuantizeLinear" and self._origin(given[0]) is None:
                activations.append(self._activation(given[2]))
                calibrated = True
            elif node.op_type == "MatMulNBits":
                weights.append((named["K"] * named["N"], Format(named.get("bits", 4), named["block_size"])))
                if named.get("accuracy_level") == _ON_INT8:
                    activations.append(Format(8, named["block_size"]))
        return Scheme.of(
            weights, activations, products=products or calibrated, calibrated=calibrated, everywhere=calibrated
        )

    def _origin(self, name: str) -> Any:
        """The stored tensor that a value comes from, or None for an activation."""
        while name not in self._stored and name in self._makers and self._makers[name].op_type in _CARRIERS:
            name = self._makers[name].input[0]
        return self._stored.get(name)

    def _weight(self, name: str, scales: str, typed: str) -> list[tuple[int, Format]]:
        """Nothing for an activation or a bias. `typed` names a tensor of the quantised type."""
        import onnx

        if (origin := self._origin(name)) is None or len(origin.dims) < 2:
            return []
        elements, count = math.prod(origin.dims), self._origin(scales)
        kind = self._format(typed)
        found = Format.of_weight(kind.bits, elements, math.prod(count.dims) if count else 1, kind.floats)
        if origin.data_type in (onnx.TensorProto.INT8, onnx.TensorProto.UINT8):
            values = onnx.numpy_helper.to_array(origin)
            # Nothing else tells of `reduce_range`, which gives up a bit so that sums cannot saturate on AVX2.
            found = replace(found, bits=7 if int(values.max()) - int(values.min()) <= 128 else 8)
        return [(elements, found)]

    def _activation(self, zero_point: str) -> Format:
        import onnx

        zero = self._origin(zero_point)
        signed = zero is not None and (values := onnx.numpy_helper.to_array(zero)).dtype.kind != "u"
        return replace(self._format(zero_point), symmetric=signed and not values.any())

    def _format(self, typed: str) -> Format:
        """By the type of a stored tensor. Without a zero point, ONNX quantises to uint8."""
        import onnx

        if (stored := self._origin(typed)) is None:
            return _BYTE
        dtype = onnx.helper.tensor_dtype_to_np_dtype(stored.data_type)
        if "int" not in dtype.name:
            return Format(8, floats=_FLOATS.get(dtype.name, torch.float8_e5m2))
        return Format(int(dtype.name.partition("int")[2]))


def dequantiser(graph: Any) -> Callable[[Mapping[str, torch.Tensor]], dict[str, torch.Tensor]]:
    """Given a run's tensors by name, it gives as floats the results of nodes that go from integers to integers."""
    import onnx

    stored, scales = _stored([graph]), {}
    for node in graph.node:
        if node.op_type.startswith("QLinear") or node.op_type == "QGemm":
            place = {"QLinearConv": 6, "QGemm": 7, "QLinearConcat": 0}.get(node.op_type, len(node.input) - 2)
            pair = [stored[name] for name in node.input[place : place + 2] if name in stored]
            if len(pair) == 2 and all(math.prod(item.dims) == 1 for item in pair):
                scales[node.output[0]] = [onnx.numpy_helper.to_array(item).item() for item in pair]
    return lambda found: {name: (found[name].float() - zero) * scale for name, (scale, zero) in scales.items()}
