"""The properties of operators, declared family by family. A new operator joins the line of its family.

An operator is named by its stem (see `operators.stem`). `{a,b}` in a name stands for each of the two, as in a shell.
"""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import torch

from difftest.core.runtime.internals import OpOverload
from difftest.semantics import operators
from difftest.semantics.properties import Factors, Family, Properties, Reach, Structure

DECLARED: dict[str, Properties] = {}
_UNKNOWN = Properties()
# Overloads that read the bits of their operand as another dtype. Their stem's other overloads do not.
REINTERPRETING = frozenset({"aten.view.dtype"})


def of(op: object) -> Properties:
    """The properties of an overload, or of the operator with this name or stem."""
    return DECLARED.get(operators.stem(str(op)), _UNKNOWN) if isinstance(op, str | OpOverload) else _UNKNOWN


def family(op: object, inputs: Sequence[torch.dtype], named: Mapping[str, Any]) -> Family:
    """How one call rounds. An operator of which nothing is known counts as summing, which is the most cautious."""
    declared = of(op)
    if declared.exact_on_reals and not inputs[0].is_complex:
        return Family.EXACT
    if declared.exact_without and not any(map(named.get, declared.exact_without)):
        return Family.EXACT
    tagged = isinstance(op, OpOverload) and (torch.Tag.pointwise in op.tags or is_pointwise(str(op)))
    return declared.family or (Family.POINTWISE if tagged else Family.SUMMING)


@cache
def is_pointwise(op: str) -> bool:
    """Whether torch tags any form of the operator as pointwise. Many in-place and `out=` forms lack the tag."""
    packet = getattr(torch.ops.aten, operators.stem(op), None)
    return packet is not None and any(torch.Tag.pointwise in getattr(packet, form).tags for form in packet.overloads())


def is_taped_in_parts(op: object) -> bool:
    """Whether the tape holds the operators that its kernel calls. Those on lists call one for each item."""
    return str(op).startswith("aten._foreach_") or of(op).taped_in_parts


def _declare(names: str, **properties: Any) -> None:
    for name in names.split():
        for stem in map("".join, itertools.product(*(part.split(",") for part in re.split("[{}]", name)))):
            known = DECLARED.get(stem, _UNKNOWN)
            if twice := [key for key in properties if getattr(known, key) != getattr(_UNKNOWN, key)]:
                raise ValueError(f"{twice[0]} is declared twice for {stem}")
            DECLARED[stem] = replace(known, **properties)


_exact = partial(_declare, family=Family.EXACT)
_pointwise = partial(_declare, family=Family.POINTWISE)
_sum = partial(_declare, plain_sum=True, degree=1, multilinear=True)
# A backward multiplies the upstream gradient by a derivative that is zero in places.
_backward = partial(_declare, backward=True, zero_weights=True, degree=3)
# A linear backward only adds up upstream gradients, each with a fixed weight.
_linear_backward = partial(_backward, degree=1, multilinear=True)

# Factories, casts, copies and views.
_declare("empty{,_like,_strided,_permuted} new_empty{,_strided}", family=Family.UNINITIALISED)
_exact("{full,zeros,ones}{,_like} new_{full,zeros,ones} scalar_tensor eye")
_exact("fill zero", overwrites=True)
_pointwise("arange", counts_steps=True)
_exact("_to_copy", casts=True, reach=Reach.ELEMENT, carries=True)
_exact("copy", casts=True, reach=Reach.ELEMENT, overwrites=True)
_exact("clone", carries=True)
_exact("cat stack repeat{,_interleave} roll flip tril triu im2col pixel_{,un}shuffle channel_shuffle lift_fresh_copy")
_exact("diag_embed block_diag {select,slice,diagonal,as_strided}_scatter {select,slice,diagonal}_backward")
_exact("{alias,as_strided,diagonal,expand,narrow,permute,t,transpose,unbind,unfold,view}_copy {,un}squeeze_copy")
_exact("split_with_sizes_copy rot90 _chunk_cat {tril,triu}_indices")
_exact("_local_scalar_dense", extracts=True)
_declare("to type_as contiguous reshape flatten", view_or_copy=True, carries=True)
_declare("reshape_as ravel dropout", view_or_copy=True)
_declare("expand broadcast_to", broadcasts=True)
_declare("resize{,_as} _unsafe_view _reshape_alias lift_fresh unsafe_split{,_with_sizes}", shares_memory=True)
_declare("as_strided{,_scatter} resize _unsafe_view", reads_layout=True, needs_layout=True)
_declare("view as_strided_copy {,new_}empty_strided {,sym_}stride is_strides_like_format", reads_layout=True)
_declare("as_strided_{copy,scatter}", taped_in_parts=True)
_declare("sym_{storage_offset,is_contiguous}", reads_layout=True)
_declare("view_as_{complex,real}", needs_layout=True)
# Decompositions move values with these, most of which are in the namespace `prims`.
_declare("convert_element_type iota rev copy_to broadcast_in_dim collapse", rounds_in_formula=False)
_declare("reshape _unsafe_view", rounds_in_formula=False)

# Comparisons, and elementwise operators that never round.
_comparison = partial(_exact, compares=True, reach=Reach.ELEMENT)
_comparison("lt le gt ge")
_comparison("eq", when_equal=True)
_comparison("ne", when_equal=False)
_exact("isin searchsorted bucketize equal", compares=True)
_exact("logical_{and,or,xor,not}", logical=True)
_exact("sign floor ceil trunc relu fmax fmin is{nan,inf,posinf,neginf} heaviside {,_}conj_physical")
_exact("masked_fill threshold hardtanh hardshrink", reach=Reach.ELEMENT)
_exact("{threshold,hardtanh}_backward", reach=Reach.ELEMENT, backward=True)
_exact("maximum minimum", promotes=True)
_exact("neg", negates=True)
_exact("signbit", sign_argument=0)
_exact("copysign", sign_argument=1)
_exact("nan_to_num", fills_with_limits=True)
# What these select may be a Python number, which is rounded.
_exact("clamp_{min,max} where", rounds_in_formula=True)
_exact("clamp", rounds_in_formula=True, promotes=True)
_declare("nextafter frexp quantize_per_{tensor,channel} dequantize int_repr hash_tensor", family=Family.BITS)

# Elementwise arithmetic. An operator that torch tags as pointwise needs a line only for what is special about it.
_pointwise("add sub rsub", correctly_rounded=True, scales_other=True)
_declare("mul div", correctly_rounded=True)
_pointwise("div floor_divide fmod remainder", divides=True)
_pointwise("abs", exact_on_reals=True, negates=True, rounds_in_formula=False)
_pointwise("sgn", exact_on_reals=True)
_pointwise("round", exact_without=("decimals",))
_declare("pow", power=True)
_declare("lerp", blends=True)
_declare("addcmul", last_factor_power=1)
_declare("addcdiv", last_factor_power=-1)
_pointwise("{elu,hardswish,hardsigmoid,leaky_relu,softplus,softshrink,mish}{,_backward} celu selu gelu silu")
_pointwise("log_sigmoid_{forward,backward} linspace logspace complex polar rrelu_with_noise")
_pointwise("_prelu_kernel", learned_slope=True)
_pointwise("glu", gated=True)
_backward("{hardshrink,_prelu_kernel,rrelu_with_noise}_backward", reach=Reach.ELEMENT)
_backward("glu_backward")
_declare("fake_quantize_per_tensor_affine_cachemask", reach=Reach.ELEMENT)
_declare("_fake_quantize_per_tensor_affine_cachemask_tensor_qparams", reach=Reach.ELEMENT)
_declare("{,native_,feature_,alpha_,feature_alpha_}dropout", drops=True)

# Special functions.
_series = partial(_declare, series=True)
_series("special_{airy_ai,spherical_bessel_j0,zeta} special_bessel_{j,y}{0,1} polygamma igamma{,c} mvlgamma")
_series("special_{,shifted_}chebyshev_polynomial_{t,u,v,w} special_hermite_polynomial_h{,e}", polynomial=True)
_series("special_{laguerre_polynomial_l,legendre_polynomial_p}", polynomial=True)

# Reductions, scans and sorting.
_selection = partial(_exact, reach=Reach.LINE)
_selection("amax amin aminmax any all count_nonzero")
_selection("arg{max,min}", index_result=0)
_selection("max min kthvalue {,nan}median mode", index_result=1)
_selection("cum{max,min}", index_result=1, scans=True)
_selection("sort topk", index_result=1, orders=True)
_exact("_unique2 unique_{dim,consecutive}", sized_by_data=True)
_sum("bincount", family=Family.SUMMING, exact_without=("weights",), sized_by_data=True)
_sum("sum mean cumsum trace")
_sum("nansum", reach=Reach.LINE, skips_nan=True)
_declare("cumprod", product=True)
_declare("prod", product=True, narrow_partials=True)
_declare("var{,_mean}", moments=True, variance=True)
_declare("std{,_mean}", moments=True, root=True)
_declare("norm native_norm linalg_vector_norm _foreach_norm", root=True)
_declare("_softmax _safe_softmax logsumexp", subtracts_maximum=True)
_declare("_log_softmax", subtracts_maximum=True, log_softmax=True)
_declare("logcumsumexp", subtracts_maximum=True, log_scan=True)
_backward("_{,log_}softmax_backward_data _masked_softmax_backward _segment_reduce_backward")

# Indexing.
_exact("index _unsafe_index index_select gather take embedding", gathers=True)
_exact("masked_scatter index_copy index_fill _unsafe_masked_index nonzero_static max_unpool{2,3}d")
_declare("one_hot", sized_by_data=True)
_exact("masked_select nonzero", sized_by_data=True)
_sum("index_add scatter_add scatter_reduce col2im index_reduce segment_reduce _unsafe_masked_index_put_accumulate")
_sum("index_put _index_put_impl scatter put", family=Family.SUMMING, exact_without=("accumulate", "reduce"))
_linear_backward("{unfold,masked_scatter}_backward")
_linear_backward("embedding_dense_backward", plain_sum=True)
_declare("{,_}embedding_bag _embedding_bag_forward_only", private_outputs=(1, 2, 3))
_backward("_embedding_bag_{,dense_,per_sample_weights_}backward")

# Matrix products and convolutions. A convolution's weight meets the zeros of its padding.
_declare("mm bmm mv dot vdot", multilinear=True, contracted="self")
_declare("_int_mm _scaled_mm", contracted="self")
_declare("linalg_cross addr addbmm _trilinear", multilinear=True)
_exact("_convert_weight_to_int4pack_for_cpu")
_declare("addmm", multilinear=True, contracted="mat1")
_declare("addmv", multilinear=True, contracted="mat")
_declare("baddbmm", multilinear=True, contracted="batch1")
_declare("addbmm", taped_in_parts=True)  # one `addmm` for each pair of matrices
_backward("{linear,matmul}_backward")
_convolution = partial(_declare, reach=Reach.PLANE, zero_weights=True, multilinear=True)
_convolution("{,_,cudnn_,miopen_,mkldnn_}convolution", zero_weighted=("weight",))
_convolution("{convolution,_slow_conv2d}_backward", backward=True)
_declare("convolution{,_backward}", convolves=True)

# Linear algebra. Each line has the operators that users call, and the primitives that those run.
_matrix = partial(_declare, reach=Reach.MATRIX)
_any_matrix = partial(_matrix, structure=Structure.ANY)
_invertible = partial(_matrix, structure=Structure.FULL_RANK)
_invertible("linalg_{inv,inv_ex,solve,solve_ex,tensorinv,tensorsolve,cond,polar} _linalg_solve_ex inverse")
_invertible("{,linalg_,_linalg_}slogdet logdet", determinant=True)
_any_matrix("{,linalg_,_linalg_}det", determinant=True)
_any_matrix("linalg_{pinv,lstsq,matrix_rank} pinverse", truncates=True)
_any_matrix("{,linalg_}matrix_power")
_any_matrix("{,linalg_,_linalg_}svd linalg_svdvals", factors=Factors.SVD)
_any_matrix("linalg_eig{,vals} _linalg_eigvals", factors=Factors.EIG)
_any_matrix("linalg_qr", factors=Factors.QR)
_any_matrix("geqrf", factors=Factors.REFLECTORS)
_any_matrix("linalg_lu", factors=Factors.LU)
_invertible("linalg_lu_factor{,_ex} _lu_with_info", factors=Factors.PACKED_LU)
_matrix("linalg_eig{,vals}h _linalg_eigh", structure=Structure.HERMITIAN, factors=Factors.EIGH)
_matrix("linalg_ldl_factor{,_ex}", structure=Structure.INDEFINITE, factors=Factors.LDL)
_matrix("linalg_{cholesky,cholesky_ex,matrix_sqrth}", structure=Structure.DEFINITE)
_matrix("{,linalg_}matrix_exp", structure=Structure.EXPONENT)
_matrix("linalg_solve_triangular triangular_solve", structure=Structure.TRIANGULAR)
_matrix("cholesky_{solve,inverse}", structure=Structure.CHOLESKY)
_matrix("{,linalg_}lu_solve", structure=Structure.LU)
_matrix("linalg_ldl_solve", structure=Structure.LDL)
_matrix("linalg_householder_product orgqr ormqr", structure=Structure.REFLECTORS)
_declare("{triangular,cholesky,lu}_solve", matrix_argument=1)
_exact("lu_unpack")
_declare("linalg_{cholesky,cholesky_ex,eigh,eigvalsh,matrix_sqrth} _linalg_eigh", hermitian=True)
_declare("cholesky_{solve,inverse}", no_differences="its formulas hold only while the other triangle stays zero")

# Normalisation.
_declare("_fused_rms_norm _weight_norm_interface", moments=True)
_declare("native_{layer,group}_norm", moments=True, returns_statistics=True, per_sample=True)
_batch_norm = partial(_declare, moments=True, running_statistics=True)
_batch_norm("native_batch_norm", returns_statistics=True)
_batch_norm("{cudnn,miopen}_batch_norm _native_batch_norm_legit{,_functional,_no_training}")
_batch_norm("_batch_norm_{no_update,with_update,with_update_functional} batch_norm_{stats,update_stats,elemt}")
_backward("native_{layer,group,batch}_norm_backward {,cudnn_,miopen_}batch_norm_backward", moments=True)
_backward("{_fused_rms_norm,_weight_norm_interface}_backward", moments=True)

# Pooling and padding.
_exact("constant_pad_nd {reflection,replication}_pad{1,2,3}d")
_sum("{,_adaptive_}avg_pool{2,3}d")
_linear_backward("{reflection,replication}_pad{1,2,3}d_backward {,_adaptive_}avg_pool{2,3}d_backward")
for _rank in (2, 3):
    _exact(f"max_pool{_rank}d_with_indices {{adaptive,fractional}}_max_pool{_rank}d", spatial=_rank, index_result=1)
    _names = f"max_pool{_rank}d_with_indices_backward {{adaptive,fractional}}_max_pool{_rank}d_backward"
    _linear_backward(_names, reach=Reach.PLANE, spatial=_rank, zero_weighted=("grad_output",))

# Resampling.
_interpolation = partial(_declare, reach=Reach.NEIGHBOURS, zero_weights=True, degree=1, multilinear=True)
for _suffix, _is_backward in (("", False), ("_backward", True)):
    _interpolation("upsample_{linear1d,bilinear2d,trilinear3d}" + _suffix, margin=1, backward=_is_backward)
    _interpolation("upsample_bicubic2d" + _suffix, margin=2, backward=_is_backward)
    _interpolation("_upsample_{bilinear,bicubic,lanczos}2d_aa" + _suffix, margin=3, backward=_is_backward)
_exact("{upsample_nearest,_upsample_nearest_exact}{1,2,3}d", nearest=True)
_linear_backward("{upsample_nearest,_upsample_nearest_exact}{1,2,3}d_backward", nearest=True)
_declare("grid_sampler_{2,3}d cudnn_grid_sampler", reach=Reach.GRID, zero_weights=True, margin=2)
_backward("{grid_sampler_2d,grid_sampler_3d,cudnn_grid_sampler}_backward", reach=Reach.SAMPLE, margin=2)

# Attention. A masked key has a weight of zero.
_KERNELS = "_scaled_dot_product_{flash_attention_for_cpu,flash_attention,efficient_attention,cudnn_attention}"
_declare(_KERNELS, reach=Reach.ATTENTION, zero_weights=True, logarithms=("attn_mask", "attn_bias"), attends=True)
_backward(f"{_KERNELS}_backward", reach=Reach.HEAD, logarithms=("attn_mask", "attn_bias"))
_declare("scaled_dot_product_attention", attends=True)
_declare("_native_multi_head_attention _transformer_encoder_layer_fwd", reach=Reach.SAMPLE, zero_weights=True)

# Losses and distances.
_backward("{mse_loss,huber_loss,smooth_l1_loss,soft_margin_loss,binary_cross_entropy}_backward", reach=Reach.ELEMENT)
_declare("nll_loss{,2d}_forward", total_weight=True)
_backward("nll_loss{,2d}_backward", reach=Reach.CLASSES)
_backward("{multi,multilabel}_margin_loss_backward")
_declare("_ctc_loss", reach=Reach.SEQUENCE, zero_weights=True, logarithms=("log_probs",))
_backward("_ctc_loss_backward", reach=Reach.SEQUENCE, logarithms=("log_probs",))
_declare("_pdist_forward dist", zero_weights=True, root=True)
_declare("_cdist_forward _euclidean_dist", zero_weights=True, root=True, euclidean=True)
_backward("_{c,p}dist_backward", reach=Reach.ROWS)

# Fourier transforms. Some of their factors are zero.
_declare("_fft_{c2c,c2r,r2c} fft_{,i}{,r,h}fft{,2,n}", reach=Reach.LINE, zero_weights=True, transform=True)

# Recurrent layers.
_declare("lstm gru", recurrent=True)
_declare("_cudnn_rnn", private_outputs=(3, 4))
_declare("_cudnn_rnn_backward", unsupported="it needs a GPU, and the private buffer of a real cuDNN forward")
_backward("mkldnn_rnn_layer_backward _thnn_fused_{gru_cell_backward,lstm_cell_backward_impl}")

# Operators on lists, which treat each item as the operator of the same name does, and difftest's own custom operators.
_pointwise("_foreach_{add,sub} add_into", scales_other=True)
_pointwise("_foreach_mul")
_exact("_foreach_copy swap")

# What programs about memory and indexing call (see `exactness`).
_moves = partial(_declare, only_moves=True)
_moves("view alias detach t transpose permute select slice narrow diagonal unfold as_strided {,un}squeeze expand")
_moves("split split_with_sizes chunk unbind clone flip roll repeat tril triu index index_select gather masked_select")
_whole = partial(_declare, keeps_whole=True)
_whole("copy _to_copy fill zero cat stack constant_pad_nd {select,slice,diagonal}_scatter masked_fill where nonzero")
_whole("index_{put,copy,add,fill} scatter{,_add} arange full{,_like} _local_scalar_dense _foreach_{add,sub,mul,copy}")
_whole("add sub rsub mul neg addcmul floor_divide remainder maximum clamp relu amax sum cumsum lt gt ge add_into swap")
_declare("index_put", read_back_by=("aten.index_put_.default", "aten.index.Tensor"))
_declare("index_copy", read_back_by=("aten.index_copy_.default", "aten.index_select.default"))
_declare("scatter", read_back_by=("aten.scatter_.src", "aten.gather.default"))
_declare("bitwise_{left,right}_shift", shifts=True)

# The sums that `torch.use_deterministic_algorithms` lists as varying from run to run on CUDA.
_atomic = partial(_declare, atomic=True)
_atomic("index_add scatter{,_add,_reduce} index_put _index_put_impl put {reflection,replication}_pad{1,2,3}d_backward")
_atomic("index_reduce")
_atomic("max_pool3d_with_indices_backward {adaptive,fractional}_max_pool{2,3}d_backward")
_atomic("avg_pool3d_backward _adaptive_avg_pool{2,3}d_backward", averages=True)
_atomic("upsample_{linear1d,bilinear2d,bicubic2d,trilinear3d}_backward grid_sampler_{2,3}d_backward")
_atomic("_upsample_{bilinear,bicubic}2d_aa_backward")

# Operators whose derivative is not simply that of their forward.
_estimated = partial(_declare, no_differences="its derivative is a straight-through estimator")
_estimated("fake_quantize_per_{tensor,channel}_affine_cachemask _fake_quantize_learnable_per_{tensor,channel}_affine")
_estimated("_fake_quantize_per_tensor_affine_cachemask_tensor_qparams")

_declare("straight_through", own_derivative=True)
_declare("embedding", alters_derivative=("padding_idx", "scale_grad_by_freq"))
_declare("_embedding_bag{,_forward_only}", alters_derivative=("scale_grad_by_freq",))
_declare("_ctc_loss", no_differences="its gradient is right only once it has passed back through a log_softmax")
_declare("native_{layer,group,batch}_norm_backward", no_differences="its statistics count as functions of its input")

# The operators to which the relations "with NumPy" and "with batch permuted" apply.
_numpy = partial(_declare, in_numpy=True)
_numpy("abs neg exp{,2,m1} log{,2,10,1p} sqrt reciprocal square {,a}{sin,cos,tan}{,h} floor ceil trunc round mul div")
_numpy("pow fmod remainder floor_divide maximum minimum fmax fmin hypot atan2 logaddexp{,2} mm bmm matmul outer")
_declare("gelu silu sigmoid tanh exp erf", batched_from=1)
_declare("mm linear group_norm", batched_from=2)
_declare("convolution conv1d {avg,max,_adaptive_avg}_pool2d", batched_from=3)
_declare("conv2d conv_transpose2d upsample_{bilinear,nearest}2d", batched_from=4)
