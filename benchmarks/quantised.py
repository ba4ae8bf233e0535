"""Quantised pretrained models: does each honest one pass, and is each planted mistake caught and placed?

    python -m benchmarks.quantised [GLOB]...    # such as 'planted *'; by default all

It needs transformers, timm and torchao, and downloads models from Hugging Face. `make test-models` holds the same runs
to their answers. `noise` is the most that a layer adds over what quantisation is expected to add.
"""

import argparse
import copy
import fnmatch
import functools
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from onnx import numpy_helper

from benchmarks import pretrained
from benchmarks.pretrained import compared
from difftest.backends.onnx import runtime

runtime.module()  # which switches ONNX Runtime's telemetry off, before its tools are imported


def published():
    from huggingface_hub import hf_hub_download

    return hf_hub_download(pretrained.PUBLISHED, "onnx/model_quantized.onnx")


def published_file(out):
    return compared(*pretrained.minilm(), out, backend=published())


def dynamic(out, **options):
    from onnxruntime import quantization

    quantization.quantize_dynamic(pretrained.published(), path := str(out / "dynamic.onnx"), **options)
    return compared(*pretrained.minilm(), out, backend=path)


def four_bits(out):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantiser = MatMulNBitsQuantizer(onnx.load(pretrained.published()), block_size=32, is_symmetric=True)
    quantiser.process()
    onnx.save(quantiser.model.model, path := str(out / "four.onnx"))
    return compared(*pretrained.minilm(), out, backend=path)


def static(out, form="QDQ", per_channel=True, mistake=None):
    """ResNet-18, calibrated on other images than the one that it is then given."""
    from onnxruntime import quantization

    model, batch = pretrained.resnet()
    torch.onnx.export(model, (batch["x"],), floats := str(out / "floats.onnx"), verbose=False, external_data=False)
    coarse = torch.randn(16, 1, 3, 8, 8, generator=torch.Generator().manual_seed(1))
    images = ({"x": F.interpolate(image, size=64, mode="bicubic").numpy()} for image in coarse)
    reader = type("Images", (), {"get_next": lambda self: next(images, None)})()
    path, form = str(out / "static.onnx"), quantization.QuantFormat[form]
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(floats, path, reader, form, per_channel=per_channel, activation_type=unsigned)
    if mistake:
        mistake(file := onnx.load(path))
        onnx.save(file, path)
    return compared(model, batch, out, backend=path)


def torchao(out, config, load=pretrained.minilm, mistake=None, **settings):
    from torchao import quantization

    model, batch = load()
    if "group" in settings:
        settings["granularity"] = quantization.PerGroup(settings.pop("group"))
    quantization.quantize_(tested := copy.deepcopy(model), getattr(quantization, config)(**settings))
    if mistake:
        mistake(tested)
    return compared(model, batch, out, tested=tested, like=model)


def _change(file, name, change):
    stored = next(item for item in file.graph.initializer if item.name == name)
    stored.CopyFrom(numpy_helper.from_array(np.asarray(change(numpy_helper.to_array(stored).copy())), name))


def in_published(out, layer, change, part="scale"):
    file = onnx.load(published())
    product = next(node for node in file.graph.node if node.op_type == "MatMulInteger" and layer in node.output[0])
    _change(file, product.input[1].replace("quantized", part), change)
    onnx.save(file, path := str(out / "edited.onnx"))
    return compared(*pretrained.minilm(), out, backend=path)


def along_the_inputs(out, layer):
    """The weight is quantised with a scale for each input channel, which the file then applies to each output."""
    file, floats = onnx.load(published()), onnx.load(pretrained.published())
    product = next(node for node in file.graph.node if node.op_type == "MatMulInteger" and layer in node.output[0])
    name = product.input[1].removesuffix("_quantized")
    weight = numpy_helper.to_array(next(item for item in floats.graph.initializer if item.name == name))
    scale = np.abs(weight).max(1) / np.float32(64)
    _change(file, f"{name}_scale", lambda _: scale)
    _change(file, f"{name}_quantized", lambda _: np.round(weight / scale[:, None]).astype(np.int8))
    onnx.save(file, path := str(out / "edited.onnx"))
    return compared(*pretrained.minilm(), out, backend=path)


def _one_doubled(scale):
    scale[17] *= 2
    return scale


def _a_range_too_narrow(file):
    """What the first stage hands on is clipped at a tenth of its range."""
    conv = [node for node in file.graph.node if node.op_type == "Conv"][6]
    dequantise = next(node for node in file.graph.node if conv.input[0] in node.output)
    _change(file, dequantise.input[1], lambda scale: scale / np.float32(10))


def _a_weights_scale_doubled(file):
    _change(file, "layer3.0.conv2.weight_scale", lambda scale: scale * np.float32(2))


def _shifted_groups(model):
    scale = model.encoder.layer[2].output.dense.weight.scale
    scale.copy_(scale.roll(1, 1))


def _one_scale_halved(model):
    model.encoder.layer[4].attention.self.value.weight.scale[100] /= 2


partial, INT4 = functools.partial, {"weight_dtype": torch.int4, "group": 32}
HEALTHY = {
    "minilm published": published_file,
    "minilm dynamic by tensor": dynamic,
    "minilm dynamic with attention": partial(dynamic, extra_options={"MatMulConstBOnly": False}),
    "minilm 4-bit": four_bits,
    "resnet static": static,
    "resnet static by tensor": partial(static, per_channel=False),
    "resnet static operators": partial(static, form="QOperator"),
    "minilm torchao int8 weights": partial(torchao, config="Int8WeightOnlyConfig"),
    "minilm torchao int8 dynamic": partial(torchao, config="Int8DynamicActivationInt8WeightConfig"),
    "minilm torchao int4 weights": partial(torchao, config="IntxWeightOnlyConfig", **INT4),
    "minilm torchao float8 weights": partial(torchao, config="Float8WeightOnlyConfig"),
    "t5 torchao int8 dynamic": partial(torchao, config="Int8DynamicActivationInt8WeightConfig", load=pretrained.t5),
}
# Each with the start of the module in which it must be placed.
PLANTED = {
    "a scale doubled": (
        partial(in_published, layer="layer.3/attention/self/query", change=lambda scale: scale * np.float32(2)),
        "encoder.layer.3.attention.self.query ",
    ),
    "a scale 15% off": (
        partial(in_published, layer="layer.1/intermediate", change=lambda scale: scale * np.float32(1.15)),
        "encoder.layer.1.intermediate.dense ",
    ),
    "one channel's scale doubled": (
        partial(in_published, layer="layer.4/output/dense", change=_one_doubled),
        "encoder.layer.4.output.dense ",
    ),
    "a wrong axis": (
        partial(along_the_inputs, layer="layer.2/attention/output"),
        "encoder.layer.2.attention.output.dense ",
    ),
    "zero points off by one": (
        partial(in_published, layer="layer.5/output/dense", change=lambda zero: zero + np.int8(1), part="zero_point"),
        "encoder.layer.5.output.dense ",
    ),
    "a static weight's scale doubled": (partial(static, mistake=_a_weights_scale_doubled), "layer3.0.conv2 "),
    "a static range too narrow": (partial(static, mistake=_a_range_too_narrow), "layer1.1.act2 "),
    "torchao groups shifted": (
        partial(torchao, config="IntxWeightOnlyConfig", mistake=_shifted_groups, **INT4),
        "encoder.layer.2.output.dense ",
    ),
    "torchao one scale halved": (
        partial(torchao, config="Int8DynamicActivationInt8WeightConfig", mistake=_one_scale_halved),
        "encoder.layer.4.attention.self.value ",
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("globs", nargs="*", default=["*"])
    parser.add_argument("--verbose", action="store_true", help="print each verdict")
    options = parser.parse_args()
    runs = {f"healthy {name}": (run, "") for name, run in HEALTHY.items()}
    runs |= {f"planted {name}": planted for name, planted in PLANTED.items()}
    for name, (run, place) in runs.items():
        if any(fnmatch.fnmatch(name, glob) for glob in options.globs):
            with tempfile.TemporaryDirectory() as out:
                start, verdict = time.process_time(), run(Path(out))
            noise = max((row.added / row.quantisation for row in verdict.layers if row.quantisation), default=0.0)
            found = verdict.cause.module if verdict.cause else ""
            where = f"{found}{'' if found.startswith(place) else ' (misplaced)'}"
            print(f"{name:42}{verdict.status:10}noise {noise:5.2f} {time.process_time() - start:5.1f} CPU s  {where}")
            if options.verbose:
                print(verdict, flush=True)


if __name__ == "__main__":
    main()
