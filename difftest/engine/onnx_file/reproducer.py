"""Writes a subgraph that goes wrong as ONNX Runtime's maintainers want it: a model, its test data and a script."""

import hashlib
import re
from pathlib import Path

import onnx

from difftest.core.text import literals
from difftest.core.verdict import LOUD, Cause, Verdict
from difftest.engine.onnx_file.graph import Arrays, Graph, Subgraph
from difftest.engine.storage.files import write_files, writing_to

SCRIPT = "repro_onnx.py"
_DATA = "test_data_set_0"  # the layout of ONNX's own tests
_MOST_ROWS = 12
_OPENING = f"""\
from math import inf, nan
from pathlib import Path
import numpy, onnx, onnxruntime

def load(name):
    return onnx.numpy_helper.to_array(onnx.load_tensor(str(here / {_DATA!r} / name)))

def run(level):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    session = onnxruntime.InferenceSession(str(here / 'model.onnx'), options, providers=['CPUExecutionProvider'])
    return session.run(None, {{item.name: load(f'input_{{i}}.pb') for i, item in enumerate(session.get_inputs())}})

here = Path(__file__).parent
"""


def write(
    graph: Graph, subgraph: Subgraph, verdict: Verdict, blame: str, reference: Arrays | None, out: Path, name: str
) -> Cause:
    """`reference` holds the right results of a kernel that is wrong. Without it, the unoptimised ones are right."""
    nodes, model = [graph.nodes[place] for place in subgraph.nodes], onnx.ModelProto()
    model.CopyFrom(subgraph.model)
    for node in model.graph.node:  # stack traces, with the paths of the machine that exported it
        del node.metadata_props[:]
        node.ClearField("doc_string")
    rows = [("" if row else "nodes", _line(node)) for row, node in enumerate(nodes[:_MOST_ROWS])]
    rows += [("", f"and {len(nodes) - _MOST_ROWS:,} more")] if len(nodes) > _MOST_ROWS else []
    for row, (label, value) in enumerate(subgraph.feed.items()):
        described = "a sequence" if isinstance(value, list) else f"{value.dtype}{list(value.shape)}"
        rows.append(("" if row else "input", f"{label}: {described}"))
    rows += [("there", verdict.message), ("blame", blame)]
    ops, right = tuple(node.op_type for node in nodes), reference or graph.held
    arrays = {f"input_{index}.pb": (label, value) for index, (label, value) in enumerate(subgraph.feed.items())}
    arrays |= {f"output_{index}.pb": (label, right[label]) for index, label in enumerate(subgraph.outputs)}
    if any(isinstance(value, list) for _, value in arrays.values()):
        return Cause(ops=ops, rows=(*rows, ("note", "there is no reproducer, since these nodes pass sequences")))
    files = {
        f"{_DATA}/{file}": onnx.numpy_helper.from_array(v, n).SerializeToString() for file, (n, v) in arrays.items()
    }
    files |= {
        "model.onnx": model.SerializeToString(),
        SCRIPT: _script(subgraph, verdict, reference is not None).encode(),
    }
    # Named by its content, so that no other file's reproducer is overwritten.
    digest = hashlib.sha256(b"".join(files.values())).hexdigest()[:6]
    folder = (out / f"{re.sub(r'[^A-Za-z0-9_-]', '-', name)[:60]}-{verdict.kind}-{digest}").resolve()
    with writing_to(folder):
        write_files(folder, {file: content for file, content in files.items() if not (folder / file).exists()})
    rows.append(("reproduce", f"python {folder / SCRIPT}"))
    rows.append(("reduced", f"{len(nodes):,} of {len(graph.nodes):,} nodes, with their real weights and values"))
    return Cause(ops=ops, reproducer=folder / SCRIPT, rows=tuple(rows))


def _line(node: onnx.NodeProto) -> str:
    plain = (item for item in node.attribute if item.type not in (item.GRAPH, item.TENSOR))
    given = [*node.input, *(f"{item.name}={onnx.helper.get_attribute_value(item)!r}" for item in plain)]
    return f"{', '.join(node.output)} = {node.op_type}({', '.join(given)})"


def _script(subgraph: Subgraph, verdict: Verdict, of_kernel: bool) -> str:
    evidence = verdict.evidence
    if verdict.kind in LOUD:
        return f"{_OPENING}run('ORT_DISABLE_ALL')  # this is fine\nrun('ORT_ENABLE_ALL')\n"
    place = subgraph.outputs.index(evidence.subject)
    if of_kernel:
        lines = [f"expected = load('output_{place}.pb')  # from onnx.reference, in float64"]
        lines.append(f"actual = run('ORT_DISABLE_ALL')[{place}]")
    else:
        lines = [f"expected, actual = run('ORT_DISABLE_ALL')[{place}], run('ORT_ENABLE_ALL')[{place}]"]
    lines.append("assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (actual, expected)")
    if evidence.expected is not None:
        tolerance = literals.to_python(float(f"{2 * evidence.tolerance:.2g}"))
        pair = f"actual[{evidence.element}], expected[{evidence.element}]"
        exact = "allclose({}, rtol=0, atol={})" if evidence.tolerance else "equal({})"
        lines.append(f"numpy.testing.assert_{exact.format(pair, tolerance)}  # the worst element")
    elif verdict.kind == "value":
        lines.append("numpy.testing.assert_array_equal(actual, expected)")
    return _OPENING + "\n".join([*lines, ""])
