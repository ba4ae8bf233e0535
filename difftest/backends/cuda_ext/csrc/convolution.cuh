// A grouped 1x1 convolution as one strided batched matrix product. For each image and group:
//   out (filters x pixels) = weight (filters x channels) @ input (channels x pixels) + bias
#pragma once

#include "indexing.cuh"

namespace cuda_ext {

template <typename T>
struct Convolution {
  // Each thread holds 4 x 4 results. Its pixels are a warp apart, so that a warp's stores coalesce and its
  // reads of shared memory fall in different banks.
  static constexpr int kEach = 4;
  static constexpr int kFilters = kMaxThreads / kWarp * kEach;
  static constexpr int kPixels = kWarp * kEach;
  static constexpr int kChannels = 16;

  struct Shared {
    float weight[kFilters][kChannels];
    float input[kChannels][kPixels];
  };

  struct Sums {
    float at[kEach][kEach];
  };

  const T* input;
  const T* weight;
  const T* bias;  // may be null
  T* out;         // dense
  int64_t images, groups;
  int64_t channels, filters;  // of one group
  Indexer<1> pixels;          // from an output pixel to the input's
  int64_t input_image_stride, input_channel_stride;
  int64_t weight_filter_stride, weight_channel_stride, bias_stride;

  HOST_DEVICE int64_t blocks() const {
    return images * groups * ceil_div(filters, kFilters) * ceil_div(pixels.count, kPixels);
  }
  int threads() const { return kMaxThreads; }

  HOST_DEVICE void run(const Block& block, Shared& tile) const {
    const int64_t pixel_tiles = ceil_div(pixels.count, kPixels), filter_tiles = ceil_div(filters, kFilters);
    for (int64_t work = block.index; work < blocks(); work += block.count) {
      const int64_t first_pixel = work % pixel_tiles * kPixels;
      const int64_t first_filter = work / pixel_tiles % filter_tiles * kFilters;
      const int64_t matrix = work / pixel_tiles / filter_tiles;
      const int64_t image = matrix / groups, group = matrix % groups;
      const T* source = input + image * input_image_stride + group * channels * input_channel_stride;
      const T* weights = weight + group * filters * weight_filter_stride;

      PerThread<Sums> sums;
      PerThread<int64_t> column;  // where the one pixel that a thread loads lies; -1 past the last
      block.each([&](int thread) {
        const int64_t pixel = first_pixel + thread % kPixels;
        column[thread] = pixel < pixels.count ? pixels(pixel).of[0] : -1;
        sums[thread] = {};
      });

      for (int64_t first_channel = 0; first_channel < channels; first_channel += kChannels) {
        // What lies outside the matrices is loaded as zero, so the product needs no bounds checks.
        block.each([&](int thread) {
          UNROLL
          for (int row = thread / kChannels; row < kFilters; row += kMaxThreads / kChannels) {
            const int64_t filter = first_filter + row, channel = first_channel + thread % kChannels;
            tile.weight[row][thread % kChannels] = filter < filters && channel < channels
                ? static_cast<float>(weights[filter * weight_filter_stride + channel * weight_channel_stride])
                : 0.0f;
          }
          UNROLL
          for (int row = thread / kPixels; row < kChannels; row += kMaxThreads / kPixels) {
            const int64_t channel = first_channel + row;
            tile.input[row][thread % kPixels] = column[thread] >= 0 && channel < channels
                ? static_cast<float>(source[channel * input_channel_stride + column[thread]])
                : 0.0f;
          }
        });
        block.barrier();
        block.each([&](int thread) { multiply(tile, thread, sums[thread]); });
        block.barrier();
      }

      block.each([&](int thread) {
        UNROLL
        for (int i = 0; i < kEach; ++i) {
          const int64_t filter = first_filter + thread / kWarp * kEach + i;
          if (filter >= filters) continue;
          const float shift = bias ? static_cast<float>(bias[(group * filters + filter) * bias_stride]) : 0.0f;
          T* row = out + (matrix * filters + filter) * pixels.count;
          UNROLL
          for (int j = 0; j < kEach; ++j) {
            const int64_t pixel = first_pixel + thread % kWarp + j * kWarp;
            if (pixel < pixels.count) row[pixel] = static_cast<T>(sums[thread].at[i][j] + shift);
          }
        }
      });
    }
  }

  static HOST_DEVICE void multiply(const Shared& tile, int thread, Sums& sums) {
    const int row = thread / kWarp * kEach, lane = thread % kWarp;
    UNROLL
    for (int k = 0; k < kChannels; ++k) {
      UNROLL
      for (int i = 0; i < kEach; ++i) {
        UNROLL
        for (int j = 0; j < kEach; ++j) sums.at[i][j] += tile.weight[row + i][k] * tile.input[k][lane + j * kWarp];
      }
    }
  }
};

}  // namespace cuda_ext
