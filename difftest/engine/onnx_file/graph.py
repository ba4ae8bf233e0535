"""A file's graph with the value that each node gives, so that any set of its nodes can run as a model of its own."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from difftest.backends.onnx import runtime
from difftest.core.runtime.children import logged

# Arrays by name. A value that ONNX calls a sequence is a list of them.
Arrays = dict[str, Any]
# Some of a graph's nodes, by their places in it, in order.
Nodes = tuple[int, ...]
_OVERRIDES_FROM = 4  # the IR version from which an initialiser that is also an input is no constant


@dataclass(frozen=True, slots=True)
class Subgraph:
    """Some nodes as a model, with the inputs that they got in the whole graph."""

    nodes: Nodes
    model: onnx.ModelProto
    feed: Arrays

    @property
    def outputs(self) -> list[str]:
        return [item.name for item in self.model.graph.output]


def session(model: onnx.ModelProto, optimise: bool) -> Any:
    """A session on arrays, which may be sequences too. It has one thread, since a graph holds one for each node."""
    ort = runtime.module()
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads, options.enable_cpu_mem_arena = 4, 1, False
    if not optimise:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(model.SerializeToString(), options, [runtime.CPU], enable_fallback=False)


class Graph:
    """Runs a model node by node on the runtime's plain kernels as it is made, and keeps every value in `held`."""

    def __init__(self, model: onnx.ModelProto, feed: Arrays) -> None:
        self.model, self.feed, self.nodes = model, feed, list(model.graph.node)
        self.reads = [list(dict.fromkeys(_reads(node))) for node in self.nodes]
        self.gives = [[name for name in node.output if name] for node in self.nodes]
        self._readers: defaultdict[str, set[int]] = defaultdict(set)  # the file's caller counts as the node -1
        for place, names in enumerate([[item.name for item in model.graph.output], *self.reads], -1):
            for name in names:
                self._readers[name].add(place)
        self.held = dict(feed)
        # The values that depend on the inputs' elements, and not only on constants and shapes.
        self.data = set(feed)
        self._weights = {item.name: item for item in model.graph.initializer if item.name not in feed}
        self._declared = {item.name: item for item in (*_inferred(model), *model.graph.input)}
        inputs = model.graph.input if model.ir_version >= _OVERRIDES_FROM else ()
        self._overridable = {item.name for item in inputs} & self._weights.keys()
        self._kernels: dict[int, Any] = {}
        for place, node in enumerate(self.nodes):
            if is_random(node) or (node.op_type not in ("Shape", "Size") and self.data.intersection(self.reads[place])):
                self.data.update(self.gives[place])
            self.held.update(self.run_node(place, self.held))

    def operands(self, place: int, instead: Mapping[str, Any]) -> Arrays:
        """All that a node reads, weights included, with the values of `instead` where it has them."""
        return {name: instead[name] if name in instead else self._value(name) for name in self.reads[place]}

    def _value(self, name: str) -> Any:
        return numpy_helper.to_array(self._weights[name]) if name in self._weights else self.held[name]

    def alone(self, place: int, feed: Arrays) -> onnx.ModelProto:
        """One node as a model that takes these values, and holds the weights that are not among them."""
        inputs = [_typed(name, value, sized=True) for name, value in feed.items()]
        weights = [self._weights[name] for name in self.reads[place] if name not in feed]
        return self._model([place], inputs, [onnx.ValueInfoProto(name=name) for name in self.gives[place]], weights)

    def run_node(self, place: int, values: Mapping[str, Any]) -> Arrays:
        """One node's results from the runtime's own kernel, on these values and the node's weights."""
        names = [name for name in self.reads[place] if name not in self._weights]
        if place not in self._kernels:
            self._kernels[place] = session(self.alone(place, {name: self.held[name] for name in names}), optimise=False)
        results = self._kernels[place].run(None, {name: values[name] for name in names})
        return dict(zip(self.gives[place], results, strict=True))

    def subgraph(self, nodes: Nodes, symbolic: bool, only: str = "") -> Subgraph:
        """These nodes, giving `only` or else all that the rest of the graph reads of them.

        What they read of the rest is an input if it is data, and otherwise a constant. With `symbolic`, an input keeps
        the sizes that the file leaves open, since the optimiser treats those differently.
        """
        made = {name for place in nodes for name in self.gives[place]}
        read = [name for name in dict.fromkeys(n for place in nodes for n in self.reads[place]) if name not in made]
        given = [only] if only else self.subgraph_outputs(nodes)
        computed = [name for name in read if name not in self._weights]
        feed = {name: self.held[name] for name in computed if name in self.data or isinstance(self.held[name], list)}
        weights = [self._weights[name] for name in read if name in self._weights]
        weights += [numpy_helper.from_array(self.held[name], name) for name in computed if name not in feed]
        inputs = [self._input(name, symbolic) for name in feed]
        inputs += [self._declared[name] for name in read if name in self._overridable]
        # With an output's sizes declared, the runtime would refuse a wrong shape and not show it.
        outputs = [_typed(name, self.held[name], sized=False) for name in given]
        return Subgraph(nodes, self._model(nodes, inputs, outputs, weights), feed)

    def subgraph_outputs(self, nodes: Nodes) -> list[str]:
        """The results of these nodes that the file returns, or that its other nodes read."""
        inside = set(nodes)
        return [name for place in nodes for name in self.gives[place] if self._readers[name] - inside]

    def ancestors(self, nodes: Nodes, name: str) -> Nodes:
        """Those of the nodes on which a value depends."""
        needed, found = {name}, []
        for place in reversed(nodes):
            if needed.intersection(self.gives[place]):
                needed.update(self.reads[place])
                found.append(place)
        return tuple(reversed(found))

    def replay(self, nodes: Nodes, run: Callable[[int, Arrays], Arrays]) -> Arrays:
        """The results of the nodes, where `run` gives those of each one that reads data from its operands."""
        values: Arrays = {}
        for place in nodes:
            if self.data.intersection(self.reads[place]):
                names = (name for name in self.reads[place] if name not in self._weights)
                values.update(run(place, {name: values.get(name, self.held[name]) for name in names}))
            else:
                values.update({name: self.held[name] for name in self.gives[place]})
        return values

    def _input(self, name: str, symbolic: bool) -> onnx.ValueInfoProto:
        if symbolic and name in self._declared and self._declared[name].type.tensor_type.HasField("shape"):
            return self._declared[name]
        return _typed(name, self.held[name], sized=True)

    def _model(self, nodes: Iterable[int], inputs: Sequence[Any], outputs: Any, weights: Any) -> onnx.ModelProto:
        graph = helper.make_graph([self.nodes[place] for place in nodes], "subgraph", inputs, outputs, weights)
        version = max(self.model.ir_version, _OVERRIDES_FROM)
        return helper.make_model(
            graph, opset_imports=self.model.opset_import, ir_version=version, functions=self.model.functions
        )


def is_random(node: onnx.NodeProto) -> bool:
    """Dropout draws only if it is given a `training_mode`."""
    dropping = node.op_type == "Dropout" and len(node.input) > 2 and bool(node.input[2])
    inside = (inner for body in _bodies(node) for inner in body.node)
    return dropping or node.op_type.startswith(("Random", "Bernoulli", "Multinomial")) or any(map(is_random, inside))


def _inferred(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """The types of the graph's inner values, with their open sizes, as far as ONNX can tell."""
    with logged(onnx.shape_inference.InferenceError):
        return copy.deepcopy([*onnx.shape_inference.infer_shapes(model).graph.value_info])
    return []


def _bodies(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    """A node's inputs, and the names that the bodies of an If or a Loop take from around them."""
    yield from filter(None, node.input)
    for body in _bodies(node):
        own = {item.name for item in (*body.input, *body.initializer)}
        own.update(name for inner in body.node for name in inner.output)
        used = [*(name for inner in body.node for name in _reads(inner)), *(item.name for item in body.output)]
        yield from (name for name in used if name not in own)


def _typed(name: str, value: Any, sized: bool) -> onnx.ValueInfoProto:
    if isinstance(value, list):
        kind = helper.np_dtype_to_tensor_dtype(value[0].dtype if value else np.dtype("float32"))
        return helper.make_tensor_sequence_value_info(name, kind, None)
    kind = helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_value_info(name, kind, value.shape if sized else [None] * value.ndim)
