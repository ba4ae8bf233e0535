"""`difftest reduce FILE.onnx` on files that we did not write.

python -m benchmarks.onnx_files minilm   the published MiniLM files, and one with `x.T @ v` buried in it; downloads them
python -m benchmarks.onnx_files nodes    ONNX's own tests of single nodes, on their own inputs
"""

import argparse
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from difftest.core.errors import UsageError
from difftest.engine.onnx_file import search


def buried(model):
    """The model with `x.T @ v` of a layer's own activations added to them, halfway through."""
    nodes, rng = list(model.graph.node), np.random.default_rng(0)
    place = [index for index, node in enumerate(nodes) if node.op_type == "Softmax"][3]
    place = next(index for index in range(place, len(nodes)) if nodes[index].op_type == "Reshape")
    name, nodes[place].output[0] = nodes[place].output[0], "before"
    vector = numpy_helper.from_array(rng.standard_normal(384).astype("float32") / 20, "v")
    model.graph.initializer.extend([vector, numpy_helper.from_array(np.array([-1, 384]), "rows")])
    nodes[place + 1 : place + 1] = [
        helper.make_node("Reshape", ["before", "rows"], ["flat"]),
        helper.make_node("Softmax", ["flat"], ["shares"]),
        helper.make_node("Gemm", ["flat", "shares"], ["square"], transA=1),
        helper.make_node("Tanh", ["square"], ["x"]),
        helper.make_node("Transpose", ["x"], ["x.T"], perm=[1, 0]),
        helper.make_node("MatMul", ["x.T", "v"], ["product"]),
        helper.make_node("Add", ["before", "product"], [name]),
    ]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return model


def minilm(folder):
    from huggingface_hub import hf_hub_download

    paths = [Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{n}.onnx")) for n in ("model", "model_quantized")]
    onnx.save(buried(onnx.load(paths[0])), folder / "buried.onnx")
    for path in (*paths, folder / "buried.onnx"):
        start = time.process_time()
        verdict = search.verdict(path, search.Options(600, folder))
        print(f"{path.name}, {time.process_time() - start:.1f} CPU seconds\n{verdict}\n")


def nodes(folder):
    from onnx.backend.test.case.node import collect_testcases

    counts, model, inputs = Counter(), folder / "model.onnx", folder / "inputs.npz"
    for case in collect_testcases(None):
        given = case.data_sets[0][0]
        if not all(isinstance(value, np.ndarray | np.generic) for value in given):
            continue
        onnx.save(case.model, model)
        np.savez(inputs, **{item.name: value for item, value in zip(case.model.graph.input, given, strict=True)})
        try:
            verdict = search.verdict(model, search.Options(60, folder, inputs))
        except UsageError:
            counts["not loaded or not run"] += 1
            continue
        counts[verdict.status] += 1
        if verdict.status == "fail":
            print(f"{case.name}: {verdict.message}")
    print(dict(counts))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["minilm", "nodes"])
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        {"minilm": minilm, "nodes": nodes}[parser.parse_args().what](Path(scratch))
