"""How much a reader accepts. Each limit is far above anything a real model gives."""

FILE_BYTES = 256 * 2**20  # a file is parsed whole, into several times its size in memory
SHORTEST_ROW = 32  # bytes; Parquet packs repeated rows into almost none, so its rows count at least this
CALL_CHARACTERS = 2**20  # a fused optimiser step over thousands of parameters takes a few hundred kB
NESTING = 16  # brackets within brackets in one call; a list of tensors with strides needs 5
RANK = 64  # more dimensions than torch's own kernels take
ELEMENTS = 2**40  # of one tensor, or of the storage that its strides span: a terabyte of bytes
FEWEST_CALLS, MOST_CALLS = 2, 12  # in a subgraph
