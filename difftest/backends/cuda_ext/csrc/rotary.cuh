// Rotary position embedding, with a thread to each pair of elements that turn together.
#pragma once

#include <c10/macros/Macros.h>
#include <c10/util/Exception.h>

#include "indexing.cuh"

namespace cuda_ext {

template <typename T>
struct Rotary {
  using Shared = NoSharedMemory;

  struct Table {
    Parameter<T> values;
    int64_t position_stride, pair_stride;

    HOST_DEVICE float operator()(int64_t position, int64_t pair) const {
      return values[position * position_stride + pair * pair_stride];
    }
  };

  const T* input;
  T* out;  // each head is dense
  Table cos, sin;
  const void* ids;  // may be null
  bool ids_are_long;
  // From a head of a token into the input, the output and the ids. With no ids, the last is the token's place.
  Indexer<3> heads;
  int64_t size, input_stride;  // of one head
  int64_t pairs, positions;
  bool interleaved;
  float scale;

  // A pair takes one thread, and so does each element that is only copied.
  HOST_DEVICE int64_t slots() const { return size - pairs; }
  int64_t blocks() const { return ceil_div(heads.count * slots(), kMaxThreads); }
  int threads() const { return kMaxThreads; }

  HOST_DEVICE void run(const Block& block, Shared&) const {
    block.across_grid(heads.count * slots(), [&](int64_t work) {
      const int64_t slot = work % slots();
      const auto at = heads(work / slots());
      const T* source = input + at.of[0];
      T* target = out + at.of[1];
      if (slot >= pairs) {
        target[pairs + slot] = source[(pairs + slot) * input_stride];
        return;
      }
      const int64_t position = position_at(at.of[2]);
      const int64_t first = interleaved ? 2 * slot : slot, second = first + (interleaved ? 1 : pairs);
      const float a = static_cast<float>(source[first * input_stride]);
      const float b = static_cast<float>(source[second * input_stride]);
      const float c = cos(position, slot), s = sin(position, slot);
      target[first] = static_cast<T>((a * c - b * s) * scale);
      target[second] = static_cast<T>((a * s + b * c) * scale);
    });
  }

  HOST_DEVICE int64_t position_at(int64_t offset) const {
    if (!ids) return offset;
    const int64_t id =
        ids_are_long ? static_cast<const int64_t*>(ids)[offset] : static_cast<const int32_t*>(ids)[offset];
#ifdef __CUDA_ARCH__
    CUDA_KERNEL_ASSERT(-positions <= id && id < positions);
#else
    TORCH_CHECK_INDEX(-positions <= id && id < positions, "position ", id, " is outside a table of ", positions);
#endif
    return id < 0 ? id + positions : id;
  }
};

}  // namespace cuda_ext
