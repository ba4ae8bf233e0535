"""`grade`: generated kernels in KernelBench's form, each run in a process of its own and judged from this one."""
