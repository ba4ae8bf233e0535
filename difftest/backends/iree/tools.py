"""IREE as its users call it. Reproducers copy these functions' source, so each imports what it needs."""

from collections.abc import Callable, Sequence
from typing import Any

import torch


def import_onnx(models: Sequence[Any]) -> str:
    # What `iree-import-onnx` does, with a function for each model.
    import onnx
    from iree.compiler.extras import onnx_importer
    from iree.compiler.ir import Context

    module = None
    for index, model in enumerate(models):
        onnx.checker.check_model(model)
        inferred = onnx.shape_inference.infer_shapes(model, data_prop=True)
        inferred.graph.name = f"model{index}"
        info = onnx_importer.ModelInfo(inferred)
        if module is None:
            module = info.create_module(context=Context()).operation
            types = onnx_importer.ContextCache(module.context)
            functions = onnx_importer.ModuleCache(module, types)
        onnx_importer.NodeImporter.define_function(info.main_graph, module, types, functions).import_all()
    assert module is not None
    module.verify()
    return str(module.get_asm())


def compile_mlir(text: str, flags: Sequence[str]) -> Any:
    import iree.compiler
    import iree.runtime

    binary = iree.compiler.compile_str(text, input_type="onnx", extra_args=list(flags))
    config = iree.runtime.Config("local-sync")
    return iree.runtime.load_vm_module(iree.runtime.VmModule.copy_buffer(config.vm_instance, binary), config)


def on_tensors(function: Callable[..., Any], model: Any) -> Callable[..., list[torch.Tensor]]:
    import ml_dtypes
    import onnx

    declared = [onnx.helper.tensor_dtype_to_np_dtype(item.type.tensor_type.elem_type) for item in model.graph.output]

    def array(tensor: torch.Tensor) -> Any:
        name = str(tensor.dtype).removeprefix("torch.")
        raw = tensor.detach().cpu().flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy()
        return raw.view(getattr(ml_dtypes, name, name)).reshape(tuple(tensor.shape))

    def tensor(result: Any, dtype: Any) -> torch.Tensor:
        # IREE's integers have no sign, so the model says how to read them.
        name = (
            dtype.name if result.dtype.kind in "iu" and result.dtype.itemsize == dtype.itemsize else result.dtype.name
        )
        if 0 in result.shape:
            return torch.empty(tuple(result.shape), dtype=getattr(torch, name))
        return torch.frombuffer(bytearray(result.to_host().tobytes()), dtype=getattr(torch, name)).view(
            tuple(result.shape)
        )

    def run(*arguments: torch.Tensor) -> list[torch.Tensor]:
        results = function(*map(array, arguments))
        return list(map(tensor, results if isinstance(results, tuple) else [results], declared))

    return run
