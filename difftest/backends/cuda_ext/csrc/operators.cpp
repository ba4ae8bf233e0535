// Checks each call, allocates its result and fills in its kernel. What no kernel covers is declined with
// NotImplementedError.
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <c10/core/WrapDimMinimal.h>
#include <torch/library.h>

#include <algorithm>
#include <array>
#include <limits>

#include "convolution.cuh"
#include "logaddexp.cuh"
#include "norm.cuh"
#include "rotary.cuh"
#include "softmax.cuh"

namespace cuda_ext {
namespace {

using at::IntArrayRef;
using at::Tensor;
using MaybeTensor = std::optional<Tensor>;
using Dims = std::vector<int64_t>;

// body(T{}) with the element type of `input`, unless `out` has nothing to compute.
template <typename Body>
Tensor dispatch(const Tensor& input, const Tensor& out, Body body) {
  const auto run = [&](auto zero) {
    if (out.numel() > 0) launch(body(zero), input.device());
    return out;
  };
  if (input.scalar_type() == at::kFloat) return run(float{});
  if (input.scalar_type() == at::kHalf) return run(c10::Half{});
  TORCH_CHECK_NOT_IMPLEMENTED(input.scalar_type() == at::kBFloat16, "no kernel for ", input.scalar_type());
  return run(c10::BFloat16{});
}

void check_operand(const Tensor& input, const MaybeTensor& other, bool may_be_float = false) {
  if (!other) return;
  TORCH_CHECK_NOT_IMPLEMENTED(other->device() == input.device(), "no kernel for mixed devices");
  TORCH_CHECK_NOT_IMPLEMENTED(
      other->scalar_type() == input.scalar_type() || (may_be_float && other->scalar_type() == at::kFloat),
      "no kernel for mixed dtypes");
}

template <typename T>
Parameter<T> parameter(const MaybeTensor& tensor) {
  if (!tensor) return {};
  return {tensor->const_data_ptr(), tensor->scalar_type() == at::kFloat};
}

// Merges dimensions wherever every tensor allows it, since each that is left costs a 64-bit division.
template <int N>
Indexer<N> indexer(IntArrayRef sizes, const std::array<IntArrayRef, N>& strides) {
  Indexer<N> made;
  for (int64_t dim = static_cast<int64_t>(sizes.size()) - 1; dim >= 0; --dim) {
    if (sizes[dim] == 1) continue;
    made.count *= sizes[dim];
    const int last = made.dims - 1;
    bool merges = last >= 0;
    for (int i = 0; merges && i < N; ++i) merges = strides[i][dim] == made.strides[last][i] * made.sizes[last];
    if (merges) {
      made.sizes[last] *= sizes[dim];
      continue;
    }
    TORCH_CHECK_NOT_IMPLEMENTED(made.dims < kMaxDims, "no kernel for more than ", kMaxDims, " strided dimensions");
    made.sizes[made.dims] = sizes[dim];
    for (int i = 0; i < N; ++i) made.strides[made.dims][i] = strides[i][dim];
    ++made.dims;
  }
  return made;
}

bool all_are(IntArrayRef values, int64_t wanted) {
  return std::all_of(values.begin(), values.end(), [=](int64_t value) { return value == wanted; });
}

Tensor convolution(const Tensor& input, const Tensor& weight, const MaybeTensor& bias, IntArrayRef stride,
                   IntArrayRef padding, IntArrayRef /*dilation*/, bool transposed, IntArrayRef /*output_padding*/,
                   int64_t groups) {
  TORCH_CHECK_NOT_IMPLEMENTED(
      input.dim() == 4 && weight.dim() == 4 && all_are(weight.sizes().slice(2), 1) && all_are(padding, 0) &&
          !transposed && input.size(1) > 0,
      "no kernel for this convolution: only for 1x1 in two dimensions, unpadded and not transposed");
  check_operand(input, weight);
  check_operand(input, bias);
  TORCH_CHECK(groups > 0 && weight.size(0) % groups == 0 && input.size(1) == groups * weight.size(1),
              "weight ", weight.sizes(), " does not fit input ", input.sizes(), " in ", groups, " groups");
  TORCH_CHECK(!bias || (bias->dim() == 1 && bias->size(0) == weight.size(0)), "bias needs one value a filter");
  TORCH_CHECK(!stride.empty() && stride.front() > 0 && stride.back() > 0, "stride must be positive");
  const int64_t height = ceil_div(input.size(2), stride.front()), width = ceil_div(input.size(3), stride.back());
  const Dims steps = {input.stride(2) * stride.front(), input.stride(3) * stride.back()};
  const Tensor out = at::empty({input.size(0), weight.size(0), height, width}, input.options());
  return dispatch(input, out, [&](auto zero) {
    using T = decltype(zero);
    Convolution<T> kernel;
    kernel.input = input.const_data_ptr<T>();
    kernel.weight = weight.const_data_ptr<T>();
    kernel.bias = bias ? bias->const_data_ptr<T>() : nullptr;
    kernel.out = out.mutable_data_ptr<T>();
    kernel.images = input.size(0);
    kernel.groups = groups;
    kernel.channels = weight.size(1);
    kernel.filters = weight.size(0) / groups;
    kernel.pixels = indexer<1>({height, width}, {steps});
    kernel.input_image_stride = input.stride(0);
    kernel.input_channel_stride = input.stride(1);
    kernel.weight_filter_stride = weight.stride(0);
    kernel.weight_channel_stride = weight.stride(1);
    kernel.bias_stride = bias ? bias->stride(0) : 0;
    return kernel;
  });
}

Tensor logaddexp(const Tensor& left, const Tensor& right) {
  check_operand(left, right);
  Dims sizes(std::max(left.dim(), right.dim()), 1);
  for (const Tensor* operand : {&left, &right}) {
    for (int64_t dim = -operand->dim(); dim < 0; ++dim) {
      if (operand->size(dim) != 1) sizes.end()[dim] = operand->size(dim);
    }
  }
  const Tensor a = left.expand(sizes), b = right.expand(sizes), out = at::empty(sizes, left.options());
  return dispatch(left, out, [&](auto zero) {
    using T = decltype(zero);
    return LogAddExp<T>{a.const_data_ptr<T>(), b.const_data_ptr<T>(), out.mutable_data_ptr<T>(),
                        indexer<2>(sizes, {a.strides(), b.strides()})};
  });
}

Tensor softmax(const Tensor& input, int64_t dim, bool half_to_float) {
  TORCH_CHECK_NOT_IMPLEMENTED(!half_to_float, "no kernel for half_to_float");
  if (input.dim() == 0) return softmax(input.unsqueeze(0), dim, false).squeeze(0);
  dim = c10::maybe_wrap_dim(dim, input.dim());
  const Tensor out = at::empty(input.sizes(), input.options());
  Dims rows = input.sizes().vec();
  rows[dim] = 1;
  return dispatch(input, out, [&](auto zero) {
    using T = decltype(zero);
    return Softmax<T>{input.const_data_ptr<T>(), out.mutable_data_ptr<T>(),
                      indexer<2>(rows, {input.strides(), out.strides()}),
                      input.size(dim), input.stride(dim), out.stride(dim)};
  });
}

Tensor norm(const Tensor& input, IntArrayRef shape, const MaybeTensor& weight, const MaybeTensor& bias, double eps,
            bool centred) {
  const int64_t outer = input.dim() - static_cast<int64_t>(shape.size());
  TORCH_CHECK(outer >= 0 && input.sizes().slice(outer) == shape, input.sizes(), " does not end in ", shape);
  for (const MaybeTensor* operand : {&weight, &bias}) {
    check_operand(input, *operand, /*may_be_float=*/true);
    TORCH_CHECK(!*operand || (*operand)->sizes() == shape, "weight and bias must have the sizes ", shape);
  }
  const Tensor out = at::empty(input.sizes(), input.options());
  const Dims unused(shape.size(), 0);
  const auto strides = [&](const MaybeTensor& tensor) { return tensor ? tensor->strides() : IntArrayRef(unused); };
  return dispatch(input, out, [&](auto zero) {
    using T = decltype(zero);
    return Norm<T>{input.const_data_ptr<T>(), parameter<T>(weight), parameter<T>(bias), out.mutable_data_ptr<T>(),
                   indexer<1>(input.sizes().slice(0, outer), {input.strides().slice(0, outer)}),
                   indexer<3>(shape, {input.strides().slice(outer), strides(weight), strides(bias)}),
                   centred, static_cast<float>(eps)};
  });
}

Tensor layer_norm(const Tensor& input, IntArrayRef shape, const MaybeTensor& weight, const MaybeTensor& bias,
                  double eps, bool /*cudnn_enable*/) {
  return norm(input, shape, weight, bias, eps, /*centred=*/true);
}

Tensor rms_norm(const Tensor& input, IntArrayRef shape, const MaybeTensor& weight, std::optional<double> eps) {
  // Eager's default is the epsilon of the type that it computes in, which is float32 for all three dtypes.
  return norm(input, shape, weight, {}, eps.value_or(std::numeric_limits<float>::epsilon()), /*centred=*/false);
}

Tensor rotary_embedding(const Tensor& x, const Tensor& cos, const Tensor& sin, const MaybeTensor& position_ids,
                        bool interleaved, int64_t num_heads, std::optional<double> scale) {
  check_operand(x, cos, /*may_be_float=*/true);
  check_operand(x, sin, /*may_be_float=*/true);
  TORCH_CHECK(x.dim() == 4 || (x.dim() == 3 && num_heads > 0 && x.size(2) % num_heads == 0),
              "x must be (batch, heads, sequence, head size), or (batch, sequence, hidden) with num_heads");
  // Both ranks are seen as (batch, sequence, heads, head size).
  const auto by_head = [&](const Tensor& tensor) {
    return x.dim() == 4 ? tensor.transpose(1, 2) : tensor.unflatten(2, {num_heads, x.size(2) / num_heads});
  };
  const Tensor out = at::empty(x.sizes(), x.options()), source = by_head(x), target = by_head(out);
  TORCH_CHECK(cos.dim() == 2 && cos.sizes() == sin.sizes() && 2 * cos.size(1) <= source.size(3),
              "cos and sin must both be (positions, pairs), with no more pairs than a head holds");
  Dims id_strides = {0, 1, 0};
  if (position_ids) {
    const auto dtype = position_ids->scalar_type();
    TORCH_CHECK_NOT_IMPLEMENTED(dtype == at::kLong || dtype == at::kInt, "no kernel for ids of ", dtype);
    TORCH_CHECK_NOT_IMPLEMENTED(position_ids->device() == x.device(), "no kernel for mixed devices");
    const Tensor ids = position_ids->expand(source.sizes().slice(0, 2));
    id_strides = {ids.stride(0), ids.stride(1), 0};
  } else {
    TORCH_CHECK(source.size(1) <= cos.size(0), "cos and sin are shorter than the sequence");
  }
  return dispatch(x, out, [&](auto zero) {
    using T = decltype(zero);
    Rotary<T> kernel;
    kernel.input = x.const_data_ptr<T>();
    kernel.out = out.mutable_data_ptr<T>();
    kernel.cos = {parameter<T>(cos), cos.stride(0), cos.stride(1)};
    kernel.sin = {parameter<T>(sin), sin.stride(0), sin.stride(1)};
    kernel.ids = position_ids ? position_ids->const_data_ptr() : nullptr;
    kernel.ids_are_long = position_ids && position_ids->scalar_type() == at::kLong;
    kernel.heads = indexer<3>(source.sizes().slice(0, 3), {source.strides(), target.strides(), id_strides});
    kernel.size = source.size(3);
    kernel.input_stride = source.stride(3);
    kernel.pairs = cos.size(1);
    kernel.positions = cos.size(0);
    kernel.interleaved = interleaved;
    kernel.scale = static_cast<float>(scale.value_or(1.0));
    return kernel;
  });
}

}  // namespace

// Each build registers under its own name, so that one process can hold the host's and the GPU's.
// The second macro is there to expand that name first.
#define LIBRARY(name, library) TORCH_LIBRARY(name, library)

LIBRARY(TORCH_EXTENSION_NAME, library) {
  const auto define = [&](const char* name, auto function) {
    library.def(name, torch::dispatch(c10::DispatchKey::CompositeExplicitAutograd, function));
  };
  define("convolution", &convolution);
  define("layer_norm", &layer_norm);
  define("logaddexp", &logaddexp);
  define("rms_norm", &rms_norm);
  define("rotary_embedding", &rotary_embedding);
  define("softmax", &softmax);
}

}  // namespace cuda_ext
