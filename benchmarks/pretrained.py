"""Pretrained models as their owners call them: is each verdict true, and is each planted mistake caught and placed?

    python -m benchmarks.pretrained [GLOB]...    # such as 'healthy minilm *' or 'planted *'; by default all

It needs transformers and timm, and downloads five models from Hugging Face. `make test-models` holds the same runs
to their answers. `speed` times a pass and a gross failure of MiniLM's published file, and gives the peak memory.
"""

import argparse
import copy
import fnmatch
import functools
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from onnx import helper, numpy_helper

import difftest

MINILM, PUBLISHED = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"
TEXTS = ["A compiler should not change what a model computes, except for the last few bits of it.", "It does."]


def _load(kind, name, **settings):
    import transformers

    return getattr(transformers, kind).from_pretrained(name, **settings)


def minilm(**settings):
    """Two sentences, of which the second is padded, so that the mask matters."""
    batch = _load("AutoTokenizer", MINILM)(TEXTS, padding=True, return_tensors="pt")
    return _load("AutoModel", MINILM, **settings), dict(batch)


def minilm_32_tokens():
    batch = _load("AutoTokenizer", MINILM)(TEXTS[0] * 2, max_length=32, truncation=True, return_tensors="pt")
    return _load("AutoModel", MINILM), dict(batch)


def gpt2_prefill():
    name = "distilbert/distilgpt2"
    return _load("AutoModelForCausalLM", name), dict(_load("AutoTokenizer", name)(TEXTS[0][:40], return_tensors="pt"))


def gpt2_decode():
    model, batch = gpt2_prefill()
    with torch.no_grad():
        first = model(**batch)
    return model, {"input_ids": first.logits[:, -1:].argmax(-1), "cache": first.cache}


def t5():
    name = "google-t5/t5-small"
    tokenizer = _load("AutoTokenizer", name)
    batch = tokenizer("translate English to German: It does.", return_tensors="pt")
    begun = torch.tensor([[0, *tokenizer("Das tut").input_ids[:-1]]])
    return _load("AutoModelForSeq2SeqLM", name), {**batch, "decoder_input_ids": begun}


def whisper():
    """Two seconds of a rising tone. The model takes only thirty, so the rest is silence."""
    name, seconds = "openai/whisper-tiny", np.arange(32_000) / 16_000
    sound = np.sin(2 * np.pi * (200 + 100 * seconds) * seconds)
    batch = _load("AutoFeatureExtractor", name)(sound, sampling_rate=16_000, return_tensors="pt")
    begun = torch.tensor([[50258, 50259, 50359, 50363]])
    return _load("AutoModelForSpeechSeq2Seq", name), {
        "input_features": batch.input_features,
        "decoder_input_ids": begun,
    }


def resnet(batch=1):
    import timm

    coarse = torch.randn(batch, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True)
    return model.eval(), {"x": F.interpolate(coarse, size=64, mode="bicubic")}


def minilm_training():
    """With dropout, no two runs agree."""
    model, batch = minilm(hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0)
    return model.train(), batch


def resnet_training():
    model, batch = resnet(batch=4)
    return model.train(), batch


def published():
    from huggingface_hub import hf_hub_download

    return hf_hub_download(PUBLISHED, "onnx/model.onnx")


def compared(model, batch, out, **options):
    with torch.set_grad_enabled(model.training):
        return difftest.compare(options.pop("tested", model), kwargs=batch, out=out, **options)


def healthy(make, backend, out):
    return compared(*make(), out, backend=published() if backend == "file" else backend)


MODELS = (minilm, gpt2_prefill, gpt2_decode, t5, whisper, resnet, minilm_training, resnet_training)
HEALTHY = {
    "minilm file": (minilm, "file"),
    **{f"{make.__name__} {backend}": (make, backend) for make in MODELS for backend in ("onnx", "compiled")},
}
# The model is healthy, and the backend really is wrong: the exporter gives a batch norm in training its running
# statistics. With the module at fault.
REALLY_WRONG = {"resnet_training onnx": "bn1"}


def _nodes(graph, scope, kind):
    return [node for node in graph.node if node.name.startswith(scope) and node.op_type == kind]


def _set_constant(graph, node, change):
    """Changes the one operand of a node that is a weight or a constant, for this node alone."""
    constants = {item.name: item for item in graph.initializer}
    constants |= {other.output[0]: other.attribute[0].t for other in graph.node if other.op_type == "Constant"}
    (at,) = (at for at, name in enumerate(node.input) if name in constants)
    old = numpy_helper.to_array(constants[node.input[at]])
    node.input[at] = f"planted for {node.name}"
    graph.initializer.append(numpy_helper.from_array(np.asarray(change(old), old.dtype), node.input[at]))


def wrong_eps(graph):
    _set_constant(graph, _nodes(graph, "/encoder/layer.3/output/LayerNorm/", "Add")[0], lambda _: 1e-5)


def tanh_gelu(graph):
    """erf(z) becomes the tanh of the usual approximation, with z = x / sqrt(2)."""
    (erf,) = _nodes(graph, "/encoder/layer.2/intermediate/", "Erf")
    factors = {"linear": 2 / np.sqrt(np.pi), "cubic": 4 * 0.044715 / np.sqrt(np.pi), "three": 3}
    graph.initializer.extend(numpy_helper.from_array(np.float32(value), name) for name, value in factors.items())
    z, at = erf.input[0], list(graph.node).index(erf)
    steps = [("Pow", z, "three"), ("Mul", "step0", "cubic"), ("Mul", z, "linear"), ("Add", "step1", "step2")]
    for number, (kind, *operands) in enumerate(steps):
        graph.node.insert(at + number, helper.make_node(kind, operands, [f"step{number}"]))
    erf.op_type, erf.input[0] = "Tanh", "step3"


def dropped_mask(graph):
    (add,) = _nodes(graph, "/encoder/layer.4/attention/self/Add", "Add")
    add.op_type = "Identity"
    del add.input[1]


def float16_weights(graph):
    (product,) = _nodes(graph, "/encoder/layer.3/output/dense/", "MatMul")
    _set_constant(graph, product, lambda weight: weight.astype(np.float16))


def wrong_scale(graph):
    """The scores are divided by the root of the model's width, and not of a head's."""
    (divide,) = _nodes(graph, "/encoder/layer.1/attention/self/", "Div")
    _set_constant(graph, divide, lambda _: np.sqrt(384))


def edited(edit, folder):
    model, path = onnx.load(published()), Path(folder, f"{edit.__name__}.onnx")
    edit(model.graph)
    onnx.save(model, path)
    return str(path)


def in_file(edit, out):
    with tempfile.TemporaryDirectory() as folder:
        return compared(*minilm(), out, backend=edited(edit, folder))


def positions_off_by_one(model):
    model.transformer.wpe.register_forward_pre_hook(lambda _, given: (given[0] + 1,))


def norm_subtracts_the_mean(model):
    """T5's norm is taken for an ordinary layer norm."""
    norm = model.decoder.block[2].layer[1].layer_norm
    ordinary = torch.nn.LayerNorm(norm.weight.shape, norm.variance_epsilon, bias=False)
    ordinary.weight = norm.weight
    model.decoder.block[2].layer[1].layer_norm = ordinary


def bias_left_out(model):
    model.model.decoder.layers[1].encoder_attn.v_proj.bias = None


def transposed_weight(model):
    """GPT-2 keeps its weights transposed, which the shape of a square one does not show."""
    weight = model.transformer.h[4].attn.c_proj.weight
    weight.data = weight.data.t().contiguous()


def in_module(make, edit, out):
    model, batch = make()
    edit(port := copy.deepcopy(model))
    return compared(model, batch, out, tested=port, like=model)


def in_export(make, edit, out):
    """The edited model is exported, and its file is held to the original."""
    model, batch = make()
    edit(port := copy.deepcopy(model))
    with tempfile.TemporaryDirectory() as folder:
        torch.onnx.export(port, (), path := f"{folder}/model.onnx", kwargs=batch, verbose=False)
        return compared(model, batch, out, backend=path)


def reflected_padding(model):
    model.layer3[1].conv1.padding_mode = "reflect"


class _LastRowLost(torch.autograd.Function):
    """A linear layer whose weight's gradient leaves out the last token."""

    @staticmethod
    def forward(context, x, weight, bias):
        context.save_for_backward(x, weight)
        return F.linear(x, weight, bias)

    @staticmethod
    def backward(context, upstream):
        x, weight = context.saved_tensors
        rows = upstream.flatten(0, -2)
        return upstream @ weight, rows[:-1].t() @ x.flatten(0, -2)[:-1], rows.sum(0)


class _Linear(torch.nn.Linear):
    def forward(self, x):
        return _LastRowLost.apply(x, self.weight, self.bias)


def wrong_weight_gradient(model):
    model.encoder.layer[2].intermediate.dense.__class__ = _Linear


def _pooled_off_centre(x, *_, **__):
    return F.max_pool2d(F.pad(x, (0, 2, 0, 2), value=-torch.inf), 3, 2)


def same_padding(graph, inputs):
    """A compiler that pads a pooling as TensorFlow does, at the end only."""
    for node in graph.graph.nodes:
        if node.op == "call_function" and "max_pool2d" in getattr(node.target, "__name__", ""):
            node.target = _pooled_off_centre
    graph.recompile()
    return graph


def in_compiler(make, compiler, out):
    return compared(*make(), out, backend=difftest.backends.Compiled(backend=compiler))


# Each mistake, and the path of the module that it is in.
PLANTED = {
    "wrong eps": (functools.partial(in_file, wrong_eps), "encoder.layer.3.output.LayerNorm"),
    "tanh gelu": (functools.partial(in_file, tanh_gelu), "encoder.layer.2.intermediate.intermediate_act_fn"),
    "dropped mask": (functools.partial(in_file, dropped_mask), "encoder.layer.4.attention.self"),
    "float16 layer": (functools.partial(in_file, float16_weights), "encoder.layer.3.output.dense"),
    "wrong scale": (functools.partial(in_file, wrong_scale), "encoder.layer.1.attention.self"),
    "positions": (functools.partial(in_module, gpt2_decode, positions_off_by_one), "transformer.wpe"),
    "weight gradient": (
        functools.partial(in_module, minilm_training, wrong_weight_gradient),
        "encoder.layer.2.intermediate.dense",
    ),
    "transposed weight": (functools.partial(in_module, gpt2_prefill, transposed_weight), "transformer.h.4.attn.c_proj"),
    "wrong norm": (functools.partial(in_module, t5, norm_subtracts_the_mean), "decoder.block.2.layer.1.layer_norm"),
    "no bias": (functools.partial(in_module, whisper, bias_left_out), "model.decoder.layers.1.encoder_attn.v_proj"),
    "reflected padding": (functools.partial(in_export, resnet, reflected_padding), "layer3.1.conv1"),
    "pooling off centre": (functools.partial(in_compiler, resnet, same_padding), "maxpool"),
}


def placed(verdict):
    return verdict.cause.module.partition(" ")[0] if verdict.cause else None


def speed(out, rounds=3):
    """Medians of CPU seconds, after one round that pays for the imports."""
    model, batch = minilm_32_tokens()
    with tempfile.TemporaryDirectory() as folder:
        files, seconds = {"pass": published(), "fail": edited(wrong_scale, folder)}, {"pass": [], "fail": []}
        for _ in range(1 + rounds):
            for status, path in files.items():
                start = time.process_time()
                verdict = compared(model, batch, out, backend=path)
                seconds[status].append(time.process_time() - start)
                assert verdict.status == status and placed(verdict) in (None, PLANTED["wrong scale"][1]), verdict
                assert verdict or verdict.cause
    passing, failing = (statistics.median(taken[1:]) for taken in seconds.values())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"== speed: a pass {passing:.1f} s of CPU, a gross failure {failing:.1f} s, {failing / passing:.2f} times; "
        f"the first of each {seconds['pass'][0]:.1f} s and {seconds['fail'][0]:.1f} s; peak {peak / 1e9:.2f} GB"
    )


def main():
    runs = ["speed", *(f"healthy {name}" for name in HEALTHY), *(f"planted {name}" for name in PLANTED)]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("globs", nargs="*", default=["*"])
    parser.add_argument("--out", help="keep the pages and findings here")
    options = parser.parse_args()
    chosen = [run for run in runs if any(fnmatch.fnmatch(run, glob) for glob in options.globs)]
    if not chosen:
        parser.error(f"nothing matches; there are: {', '.join(runs)}")
    with tempfile.TemporaryDirectory() as scratch:
        for run in chosen:  # speed is first, since the peak of memory is that of the process
            (kind, _, name), out, start = run.partition(" "), options.out or scratch, _cpu()
            if kind == "speed":
                speed(out)
                continue
            verdict = healthy(*HEALTHY[name], out) if kind == "healthy" else PLANTED[name][0](out)
            where = "" if kind == "healthy" else f" in {placed(verdict)}, planted in {PLANTED[name][1]}"
            print(f"{verdict}\n== {run}: {verdict.status}{where}; {_cpu() - start:.0f} s of CPU\n", flush=True)


def _cpu():
    usage = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(part.ru_utime + part.ru_stime for part in usage)


if __name__ == "__main__":
    main()
