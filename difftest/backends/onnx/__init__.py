"""The `onnx` backends: PyTorch's exporter, and ONNX Runtime."""
