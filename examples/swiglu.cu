// out = silu(gate) * up, for float32 matrices. With nvcc it runs on the GPU; as plain C++, on the host.
#include <ATen/core/Tensor.h>
#include <math.h>
#include <torch/library.h>

#ifdef __CUDACC__
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#define HOST_DEVICE __host__ __device__
#else
#define HOST_DEVICE
#endif

struct Matrix {
  float* data;
  int64_t row_stride, column_stride;
  HOST_DEVICE float& at(int64_t row, int64_t column) const { return data[row * row_stride + column * column_stride]; }
};

HOST_DEVICE inline void element(Matrix out, Matrix gate, Matrix up, int64_t row, int64_t column) {
  const float g = gate.at(row, column);
  out.at(row, column) = g / (1.0f + expf(-g)) * up.at(row, column);
}

#ifdef __CUDACC__
__global__ void kernel(Matrix out, Matrix gate, Matrix up, int64_t columns) {
  for (int64_t column = threadIdx.x; column < columns; column += blockDim.x) element(out, gate, up, blockIdx.x, column);
}
#endif

template <bool kFixed>
Matrix matrix(const at::Tensor& tensor) {
  TORCH_CHECK(tensor.scalar_type() == at::kFloat, "only float32 is supported");
  // The bug: rows may be apart, as they are after chunk(), but each row is taken to be dense.
  return {tensor.data_ptr<float>(), tensor.stride(0), kFixed ? tensor.stride(1) : 1};
}

template <bool kFixed>
void swiglu(const at::Tensor& out, const at::Tensor& gate, const at::Tensor& up) {
  TORCH_CHECK(out.dim() == 2 && out.sizes() == gate.sizes() && out.sizes() == up.sizes(), "sizes differ");
  const Matrix o = matrix<kFixed>(out), g = matrix<kFixed>(gate), u = matrix<kFixed>(up);
  if (out.numel() == 0) return;
#ifdef __CUDACC__
  const c10::cuda::CUDAGuard guard(out.device());
  kernel<<<out.size(0), 256, 0, c10::cuda::getCurrentCUDAStream()>>>(o, g, u, out.size(1));
  C10_CUDA_KERNEL_LAUNCH_CHECK();
#else
  for (int64_t row = 0; row < out.size(0); ++row)
    for (int64_t column = 0; column < out.size(1); ++column) element(o, g, u, row, column);
#endif
}

TORCH_LIBRARY(swiglu_example, library) {
  library.def("buggy(Tensor(a!) out, Tensor gate, Tensor up) -> ()", &swiglu<false>);
  library.def("fixed(Tensor(a!) out, Tensor gate, Tensor up) -> ()", &swiglu<true>);
}
