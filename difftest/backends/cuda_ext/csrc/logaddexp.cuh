// log(exp(a) + exp(b)) on strided, broadcast operands.
#pragma once

#include <math.h>

#include "indexing.cuh"

namespace cuda_ext {

template <typename T>
struct LogAddExp {
  using Shared = NoSharedMemory;

  const T* left;
  const T* right;
  T* out;  // dense
  Indexer<2> elements;

  int64_t blocks() const { return ceil_div(elements.count, kMaxThreads); }
  int threads() const { return kMaxThreads; }

  HOST_DEVICE void run(const Block& block, Shared&) const {
    block.across_grid(elements.count, [&](int64_t element) {
      const auto at = elements(element);
      const float a = static_cast<float>(left[at.of[0]]), b = static_cast<float>(right[at.of[1]]);
      // Equal infinities would give inf - inf. A NaN, which fmaxf drops, comes back through the distance.
      const float distance = a == b ? 0.0f : fabsf(a - b);
      out[element] = static_cast<T>(fmaxf(a, b) + log1pf(expf(-distance)));
    });
  }
};

}  // namespace cuda_ext
