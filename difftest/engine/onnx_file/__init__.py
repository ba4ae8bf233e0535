"""Judges an .onnx file by itself, with no PyTorch model, and cuts a fault of ONNX Runtime down to a few nodes."""
