// Layer and RMS normalisation over the last dimensions, with a block to a row.
#pragma once

#include <math.h>

#include "indexing.cuh"

namespace cuda_ext {

template <typename T>
struct Norm {
  using Shared = Partials;

  const T* input;
  Parameter<T> weight, bias;  // either may be absent
  T* out;                     // dense
  Indexer<1> rows;
  Indexer<3> columns;  // into a row of the input, the weight and the bias
  bool centred;        // false for RMS normalisation
  float eps;

  int64_t blocks() const { return rows.count; }
  int threads() const { return threads_for(columns.count); }

  HOST_DEVICE void run(const Block& block, Shared& partials) const {
    const int64_t length = columns.count;
    for (int64_t row = block.index; row < rows.count; row += block.count) {
      const T* source = input + rows(row).of[0];
      const auto x = [&](int64_t i) { return static_cast<float>(source[columns(i).of[0]]); };
      // Two passes, since E[x^2] - E[x]^2 cancels when the mean is large and the spread is small.
      const float mean = centred ? block.sum(length, partials, x) / length : 0.0f;
      const float squares = block.sum(length, partials, [&](int64_t i) {
        const float deviation = x(i) - mean;
        return deviation * deviation;
      });
      const float scale = 1.0f / sqrtf(squares / length + eps);
      block.across(length, [&](int64_t i) {
        const auto at = columns(i);
        float value = (static_cast<float>(source[at.of[0]]) - mean) * scale;
        if (weight) value *= weight[at.of[1]];
        if (bias) value += bias[at.of[2]];
        out[row * length + i] = static_cast<T>(value);
      });
    }
  }
};

}  // namespace cuda_ext
