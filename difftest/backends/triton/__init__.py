"""Triton kernels without a GPU: users' own, and those that Inductor writes (`compiled-triton`).

Triton's own front end compiles a kernel to Triton IR, as it would for an H100, and `interpreter` runs that with NumPy.
Triton's Python interpreter is not used: it gets bfloat16, libdevice and `and` wrong, accepts kernels that do not
compile, and takes milliseconds for each program of a grid.
"""
