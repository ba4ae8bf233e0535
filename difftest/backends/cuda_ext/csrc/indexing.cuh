// From an element's number to its place in strided tensors, in 64 bits throughout.
#pragma once

#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>

#include "block.cuh"

namespace cuda_ext {

constexpr int kMaxDims = 8;

// Offsets into N tensors of one shape. Dimensions are held from the innermost.
template <int N>
struct Indexer {
  struct Offsets {
    int64_t of[N];
  };

  int dims = 0;
  int64_t count = 1;
  int64_t sizes[kMaxDims] = {};
  int64_t strides[kMaxDims][N] = {};

  HOST_DEVICE Offsets operator()(int64_t element) const {
    Offsets offsets = {};
    UNROLL
    for (int dim = 0; dim < kMaxDims; ++dim) {
      if (dim == dims) break;
      // The outermost needs no division, so neither does a dense tensor, whose dimensions were merged.
      const int64_t outer = dim == dims - 1 ? 0 : element / sizes[dim];
      const int64_t position = element - outer * sizes[dim];
      UNROLL
      for (int tensor = 0; tensor < N; ++tensor) offsets.of[tensor] += position * strides[dim][tensor];
      element = outer;
    }
    return offsets;
  }
};

// A small operand that models keep either in the activations' dtype or in float32.
template <typename T>
struct Parameter {
  const void* data = nullptr;
  bool is_float = false;

  HOST_DEVICE explicit operator bool() const { return data != nullptr; }

  HOST_DEVICE float operator[](int64_t offset) const {
    if (is_float) return static_cast<const float*>(data)[offset];
    return static_cast<float>(static_cast<const T*>(data)[offset]);
  }
};

}  // namespace cuda_ext
