"""The `openvino` backend: an exported program, through OpenVINO's PyTorch frontend and its CPU plug-in."""
