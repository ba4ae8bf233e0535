// Runs a kernel: on the GPU when nvcc compiles this file, and on the host when a C++ compiler does.
// It includes no ATen header, which keeps nvcc quick.
#ifdef __CUDACC__
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#endif

#include <algorithm>

#include "convolution.cuh"
#include "logaddexp.cuh"
#include "norm.cuh"
#include "rotary.cuh"
#include "softmax.cuh"

namespace cuda_ext {
namespace {

// Several waves on the largest GPUs. Kernels stride over the rest, so no size meets a limit of the grid.
constexpr int64_t kMaxBlocks = 4096;

#ifdef __CUDACC__
template <typename Kernel>
__global__ void __launch_bounds__(kMaxThreads) entry(const Kernel kernel) {
  __shared__ typename Kernel::Shared shared;
  kernel.run(Block{blockIdx.x, gridDim.x, static_cast<int>(blockDim.x)}, shared);
}
#endif

}  // namespace

template <typename Kernel>
void launch(const Kernel& kernel, c10::Device device) {
  const int64_t blocks = std::min(kernel.blocks(), kMaxBlocks);
#ifdef __CUDACC__
  TORCH_CHECK_NOT_IMPLEMENTED(device.is_cuda(), "this build runs only on CUDA devices");
  const c10::cuda::CUDAGuard guard(device);
  entry<<<static_cast<unsigned>(blocks), kernel.threads(), 0, c10::cuda::getCurrentCUDAStream()>>>(kernel);
  C10_CUDA_KERNEL_LAUNCH_CHECK();
#else
  TORCH_CHECK_NOT_IMPLEMENTED(device.is_cpu(), "this build runs only on the host");
  typename Kernel::Shared shared;
  for (int64_t index = 0; index < blocks; ++index) kernel.run(Block{index, blocks, kernel.threads()}, shared);
#endif
}

#define INSTANTIATE(Kernel)                                    \
  template void launch(const Kernel<float>&, c10::Device);     \
  template void launch(const Kernel<c10::Half>&, c10::Device); \
  template void launch(const Kernel<c10::BFloat16>&, c10::Device);

INSTANTIATE(Convolution)
INSTANTIATE(LogAddExp)
INSTANTIATE(Norm)
INSTANTIATE(Rotary)
INSTANTIATE(Softmax)

}  // namespace cuda_ext
