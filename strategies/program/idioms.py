"""Runs of calls that compilers look for in order to rewrite them.

They follow the rewrites of Inductor's graph passes and loop fusion, of the ONNX exporter's optimiser and of ONNX
Runtime's graph transformers. An idiom names operators only: their rules draw the arguments, and a rewrite goes wrong
where it forgets to look at one.
"""

# Groups of operators, listed by stem. An idiom names groups, or kinds from `patterns`.
GROUPS = {
    "matmul": "mm mm bmm matmul linear addmm",
    "conv": "conv1d conv2d conv2d convolution conv_transpose2d",
    "batchnorm": "batch_norm _native_batch_norm_legit_no_training",
    "pad": "pad constant_pad_nd",
    "pool": "max_pool1d max_pool2d avg_pool1d avg_pool2d adaptive_avg_pool2d",
    "transpose": "t transpose permute",
    "reshape": "view reshape flatten unsqueeze squeeze",
    "slice": "slice slice select narrow index_select",
    "split": "split split_with_sizes chunk unbind",
    "join": "cat cat stack",
    "expand": "expand expand repeat",
    "scatter": "slice_scatter select_scatter diagonal_scatter index_put index_copy index_add scatter copy",
    "fill": "full ones zeros full_like zeros_like ones_like arange",
    "bound": "relu relu6 clamp clamp_min clamp_max hardtanh maximum minimum",
    "gate": "sigmoid tanh erf hardsigmoid",
    "power": "pow square sqrt rsqrt reciprocal exp log abs neg",
    "compare": "eq ne lt ge isnan logical_not",
    "choose": "where masked_fill",
    "softmax": "softmax log_softmax logsumexp",
    "moment": "sum mean var amax",
    # Their results depend on the order of the elements, which reordering loops must keep.
    "ordered": "argmax argmin cumsum cummax sort topk flip roll",
}
_IDIOMS = """
    matmul arithmetic, matmul arithmetic activation, matmul scaling, scaling matmul, transpose matmul,
    matmul transpose, reshape matmul reshape, matmul batchnorm, matmul activation, cast matmul,
    matmul scaling softmax matmul, join matmul,
    conv batchnorm, conv arithmetic, conv scaling, scaling conv, conv activation, pad conv, pad pool, conv pool,
    transpose transpose, transpose arithmetic ordered, transpose pointwise reduction, transpose move transpose,
    transpose reduction, transpose arithmetic reshape, reshape reshape, reshape transpose reshape,
    slice slice, split join, join split, join slice, join join, join pointwise, slice join, pad slice, pad pad,
    expand arithmetic, expand pointwise reduction, expand reshape, arithmetic ordered,
    scatter write, slice write, slice pointwise scatter, scatter scatter, scatter slice, identity write, cast write,
    fill arithmetic, fill ordered, fill scatter, fill cast, fill choose, fill join,
    cast cast, cast reduction, cast compare, bound bound, scaling bound scaling, scaling gate arithmetic,
    power arithmetic, power power, identity arithmetic, scaling scaling, compare choose, compare compare choose,
    scaling softmax, arithmetic softmax, choose softmax, moment arithmetic, power moment identity power arithmetic,
    moment moment, arithmetic norm, scaling activation, scaling pointwise
"""
IDIOMS = tuple(tuple(idiom.split()) for idiom in _IDIOMS.split(","))
