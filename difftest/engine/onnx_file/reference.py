"""ONNX's reference evaluator, node by node and in float64, as the second opinion on the runtime's kernels."""

import logging
from typing import Any

import numpy as np
import onnx
from onnx import version_converter
from onnx.reference import ReferenceEvaluator

from difftest.engine.onnx_file.graph import Arrays, Graph, Nodes

_log = logging.getLogger(__name__)
_RELIABLE_FROM = 15  # an opset


def results(graph: Graph, nodes: Nodes) -> Arrays | None:
    """What the nodes give, in the dtypes that the runtime gives. None if the evaluator cannot run one of them."""
    values: Arrays = {}
    for place in nodes:
        if (found := _of_node(graph, place, graph.operands(place, values))) is None:
            return None
        values.update(found)
    return values


def _of_node(graph: Graph, place: int, operands: Arrays) -> Arrays | None:
    node = graph.nodes[place]
    if node.op_type == "TopK" and any(item.name == "sorted" and not item.i for item in node.attribute):
        return None  # its order is open
    if node.op_type in ("Loop", "Scan"):
        return None  # the evaluator gets the shape of what some loops collect wrong
    # Some nodes cannot be widened, such as an If whose body has constants of the narrow dtype.
    for given in ({name: _wide(value) for name, value in operands.items()}, operands):
        try:
            with np.errstate(all="ignore"):
                found = ReferenceEvaluator(_upgraded(graph.alone(place, given))).run(graph.gives[place], given)
                pairs = zip(graph.gives[place], found, strict=True)
                return {name: _narrow(value, graph.held[name]) for name, value in pairs}
        except Exception:
            _log.debug("the evaluator cannot run a %s node", node.op_type, exc_info=True)
    return None


def _upgraded(model: onnx.ModelProto) -> onnx.ModelProto:
    """The evaluator gives some old nodes their later meaning, as it does Softmax's axis and a batch norm's momentum."""
    version = next((item.version for item in model.opset_import if item.domain in ("", "ai.onnx")), _RELIABLE_FROM)
    return model if version >= _RELIABLE_FROM else version_converter.convert_version(model, _RELIABLE_FROM)


def _wide(value: Any) -> Any:
    return value.astype("float64") if isinstance(value, np.ndarray) and value.dtype.kind == "f" else value


def _narrow(value: Any, like: Any) -> Any:
    if isinstance(like, list):
        return [np.asarray(item, like[0].dtype if like else None) for item in value]
    return np.asarray(value).astype(like.dtype)
