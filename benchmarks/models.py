"""Is a fault inside a whole model found and reduced, and does a healthy model pass?

    python benchmarks/models.py [GLOB]...    # such as 'resnet18 *' or '* healthy *'; by default all

It needs torchvision. Faults are planted by torch.compile backends that rewrite the graph and then hand it to
Inductor, so that every build costs what it does for a user. The quick tests hand it to eager instead.
"""

import argparse
import fnmatch
import json
import os
import subprocess
import sys
import tempfile
import time

import torch
import torch.nn.functional as F
from torch import nn


class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.project = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        q, k, v = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in self.qkv(self.norm1(x)).chunk(3, -1)
        )
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.project(attended.transpose(1, 2).flatten(2))
        return x + self.down(F.gelu(self.up(self.norm2(x))))


class Transformer(nn.Module):
    def __init__(self, width=64, heads=4, layers=2, words=100):
        super().__init__()
        self.words, self.positions = nn.Embedding(words, width), nn.Embedding(64, width)
        self.blocks = nn.Sequential(*(Block(width, heads) for _ in range(layers)))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, words)

    def forward(self, tokens):
        x = self.words(tokens) + self.positions(torch.arange(tokens.shape[1], device=tokens.device))
        return self.head(self.norm(self.blocks(x)))


class Router(nn.Module):
    """Inductor gives the wrong index for `(x.t() + 1).argmax()`."""

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 24))

    def forward(self, x):
        scores = self.body(x)
        return (scores.t() + 1).argmax()


def resnet18(dtype=torch.float32):
    import torchvision

    model = torchvision.models.resnet18(num_classes=10)
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            nn.init.uniform_(layer.weight, 0.5, 1.5)
            nn.init.normal_(layer.bias, std=0.2)
    with torch.no_grad():
        model(torch.randn(16, 3, 64, 64))  # so that the norms' statistics are those of real activations
    return model.eval().to(dtype), torch.randn(1, 3, 64, 64, dtype=dtype)


def transformer(dtype=torch.float32):
    return Transformer().eval().to(dtype), torch.randint(100, (2, 16))


def router(dtype=torch.float32):
    return Router().to(dtype), torch.randn(12, 16, dtype=dtype)


def calls(node, *stems):
    """Whether a node of Dynamo's graph is one of these operators, however the code spelt it."""
    if not isinstance(node, torch.fx.Node) or node.op not in ("call_function", "call_method"):
        return False
    return getattr(node.target, "__name__", str(node.target)).partition(".")[0].removesuffix("_") in stems


def rewritten(graph, rewrite):
    for node in list(graph.graph.nodes):
        rewrite(node)
    graph.recompile()
    return graph


def _shifted(x, weight, bias, stride, padding, *rest):
    return F.conv2d(x.roll(1, -1), weight, bias, stride, padding, *rest)


def strided_convolution(node):
    """An unpadded convolution with a stride of 2 starts one column off."""
    if calls(node, "conv2d") and len(node.args) > 3 and node.args[3] in (2, (2, 2), [2, 2]):
        args = (*node.args, 0)[: max(len(node.args), 5)]
        if args[4] in (0, (0, 0), [0, 0]):
            node.target, node.args = _shifted, args


def _sigmoid_gelu(x, **_):
    return x * torch.sigmoid(1.702 * x)


def cheap_gelu(node):
    """An approximation that nobody asked for."""
    if calls(node, "gelu"):
        node.target = _sigmoid_gelu


def _early_relu(a, b):
    return a.relu() + b


def add_relu(node):
    """Fused, the activation is applied before the residual is added."""
    if calls(node, "relu") and calls(added := node.args[0], "add", "iadd") and len(added.users) == 1:
        node.target, node.args, node.kwargs = _early_relu, added.args[:2], {}
        node.graph.erase_node(added)


def _late_bias(x, weight, bias):
    return F.gelu(F.linear(x, weight)) + bias


def linear_gelu(node):
    """Fused, the bias is added after the activation."""
    if calls(node, "gelu") and calls(product := node.args[0], "linear") and product.args[2:] not in ((), (None,)):
        node.target, node.args, node.kwargs = _late_bias, product.args, {}


def _compiled(graph, inputs, rewrite):
    return torch._inductor.compile(rewritten(graph, rewrite), inputs)


def wrong_convolution(graph, inputs):
    return _compiled(graph, inputs, strided_convolution)


def wrong_gelu(graph, inputs):
    return _compiled(graph, inputs, cheap_gelu)


def wrong_add_relu(graph, inputs):
    return _compiled(graph, inputs, add_relu)


def wrong_linear_gelu(graph, inputs):
    return _compiled(graph, inputs, linear_gelu)


F32, BF16 = torch.float32, torch.bfloat16
# The model, its dtype, and a backend's name or a faulty torch.compile backend.
RUNS = {
    "resnet18 one operator": (resnet18, F32, wrong_convolution),
    "resnet18 fused": (resnet18, F32, wrong_add_relu),
    "resnet18 fused bfloat16": (resnet18, BF16, wrong_add_relu),
    "transformer one operator": (transformer, F32, wrong_gelu),
    "transformer fused": (transformer, F32, wrong_linear_gelu),
    "transformer fused bfloat16": (transformer, BF16, wrong_linear_gelu),
    "router real bug": (router, F32, "compiled"),
    **{
        f"{make.__name__} healthy {backend} {str(dtype).removeprefix('torch.')}": (make, dtype, backend)
        for make in (resnet18, transformer)
        for backend, dtype in (("compiled", F32), ("compiled", BF16), ("onnx", F32))
    },
}


def measure(name, out):
    import difftest

    make, dtype, backend = RUNS[name]
    torch.manual_seed(0)
    model, batch = make(dtype)
    backend = backend if isinstance(backend, str) else difftest.backends.Compiled(backend=backend)
    start, cpu = time.monotonic(), sum(os.times()[:4])
    with torch.no_grad():
        verdict = difftest.compare(model, batch, backend=backend, out=out)
    took = f"{time.monotonic() - start:.0f} s ({sum(os.times()[:4]) - cpu:.0f} s of CPU)"
    left = ""
    if verdict.cause and verdict.cause.reproducer:
        finding = json.loads(verdict.cause.reproducer.with_name("finding.json").read_text())
        ran = subprocess.run([sys.executable, "-P", verdict.cause.reproducer], capture_output=True, text=True)
        shows = "fails" if "AssertionError" in ran.stderr else "DOES NOT SHOW IT"
        left = f", {len(finding['case']['calls'])} calls on {finding['elements']} elements, repro.py {shows}"
    print(f"{verdict}\n== {name}: {verdict.status} in {took}{left}\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("globs", nargs="*", default=["*"])
    parser.add_argument("--out", help="keep the findings here")
    options = parser.parse_args()
    chosen = [name for name in RUNS if any(fnmatch.fnmatch(name, glob) for glob in options.globs)]
    if not chosen:
        parser.error(f"nothing matches; there are: {', '.join(RUNS)}")
    with tempfile.TemporaryDirectory() as scratch:
        for name in chosen:
            measure(name, options.out or scratch)
