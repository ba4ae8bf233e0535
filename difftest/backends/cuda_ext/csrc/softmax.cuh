// Softmax along any one dimension, with a block to a row.
#pragma once

#include <math.h>

#include "indexing.cuh"

namespace cuda_ext {

template <typename T>
struct Softmax {
  using Shared = Partials;

  const T* input;
  T* out;
  Indexer<2> rows;  // into the input and the output
  int64_t length, input_stride, out_stride;

  int64_t blocks() const { return rows.count; }
  int threads() const { return threads_for(length); }

  HOST_DEVICE void run(const Block& block, Shared& partials) const {
    for (int64_t row = block.index; row < rows.count; row += block.count) {
      const auto start = rows(row);
      const auto x = [&](int64_t i) { return static_cast<float>(input[start.of[0] + i * input_stride]); };
      // fmaxf drops a NaN, but the sum then spreads it over the row, as in eager.
      const float top = block.reduce(length, -INFINITY, partials, x, [](float a, float b) { return fmaxf(a, b); });
      const float total = block.sum(length, partials, [&](int64_t i) { return expf(x(i) - top); });
      block.across(length, [&](int64_t i) {
        out[start.of[1] + i * out_stride] = static_cast<T>(expf(x(i) - top) / total);
      });
    }
  }
};

}  // namespace cuda_ext
