// A thread block, as the kernels see it. On a GPU it is the real one. On the host one CPU thread plays each
// of its threads in turn, from one barrier to the next, so that the same kernel body runs on both.
#pragma once

#include <c10/core/Device.h>

#include <cstdint>

#ifdef __CUDACC__
#define HOST_DEVICE __host__ __device__ __forceinline__
#else
#define HOST_DEVICE inline
#endif

#ifdef __CUDA_ARCH__
#define UNROLL _Pragma("unroll")
#else
#define UNROLL
#endif

namespace cuda_ext {

constexpr int kWarp = 32;
constexpr int kMaxThreads = 256;

HOST_DEVICE int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Enough whole warps for a row, so that short rows do not idle a full block.
inline int threads_for(int64_t length) {
  return length >= kMaxThreads ? kMaxThreads : static_cast<int>(ceil_div(length, kWarp)) * kWarp;
}

// Registers that a thread keeps across barriers.
template <typename T>
struct PerThread {
#ifdef __CUDA_ARCH__
  T value;
  HOST_DEVICE T& operator[](int) { return value; }
#else
  T values[kMaxThreads];
  HOST_DEVICE T& operator[](int thread) { return values[thread]; }
#endif
};

struct NoSharedMemory {};

struct Partials {
  float of_warp[kMaxThreads / kWarp];
};

struct Block {
  int64_t index;
  int64_t count;  // blocks in the grid
  int threads;    // a multiple of kWarp

  // body(thread) on every thread.
  template <typename Body>
  HOST_DEVICE void each(Body body) const {
#ifdef __CUDA_ARCH__
    body(static_cast<int>(threadIdx.x));
#else
    for (int thread = 0; thread < threads; ++thread) body(thread);
#endif
  }

  HOST_DEVICE void barrier() const {
#ifdef __CUDA_ARCH__
    __syncthreads();
#endif
  }

  // body(i) for each i below `length`, shared among this block's threads.
  template <typename Body>
  HOST_DEVICE void across(int64_t length, Body body) const {
    each([&](int thread) {
      for (int64_t i = thread; i < length; i += threads) body(i);
    });
  }

  // The same, shared among the whole grid.
  template <typename Body>
  HOST_DEVICE void across_grid(int64_t length, Body body) const {
    each([&](int thread) {
      for (int64_t i = index * threads + thread; i < length; i += count * threads) body(i);
    });
  }

  // Folds term(i) over a row, and gives every thread the result. The host combines in the GPU's order.
  template <typename Term, typename Combine>
  HOST_DEVICE float reduce(int64_t length, float identity, Partials& partials, Term term, Combine combine) const {
    PerThread<float> own;
    each([&](int thread) {
      float value = identity;
      for (int64_t i = thread; i < length; i += threads) value = combine(value, term(i));
      own[thread] = value;
    });
    UNROLL
    for (int distance = kWarp / 2; distance > 0; distance /= 2) {
      each([&](int thread) {
#ifdef __CUDA_ARCH__
        own[thread] = combine(own[thread], __shfl_down_sync(0xffffffffu, own[thread], distance));
#else
        if (thread % kWarp < distance) own[thread] = combine(own[thread], own[thread + distance]);
#endif
      });
    }
    each([&](int thread) {
      if (thread % kWarp == 0) partials.of_warp[thread / kWarp] = own[thread];
    });
    barrier();
    float total = partials.of_warp[0];
    for (int warp = 1; warp < threads / kWarp; ++warp) total = combine(total, partials.of_warp[warp]);
    barrier();  // the next reduction writes the same partials
    return total;
  }

  template <typename Term>
  HOST_DEVICE float sum(int64_t length, Partials& partials, Term term) const {
    return reduce(length, 0.0f, partials, term, [](float a, float b) { return a + b; });
  }
};

// A kernel is a struct of its arguments, with `Shared`, `blocks()`, `threads()` and `run(block, shared)`.
// It may get fewer blocks than it asks for, and must stride over the rest.
template <typename Kernel>
void launch(const Kernel& kernel, c10::Device device);

}  // namespace cuda_ext
