"""The `iree` backends: the exported ONNX model, compiled by IREE."""
