#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/platform/simd.h"
#include "runtime/steps/bind.h"
#include "runtime/steps/typed_step.h"

namespace lazuli::runtime {
namespace {

/// The samples of a region along one axis of the image.
template <typename T>
struct Axis {
  Axis(T start, T length, int64_t bins, int64_t wanted, int64_t pixels)
      : start(start), binLength(length / T(bins)), pixels(pixels), samples(wanted) {
    // Bounded, so that a wild box cannot take for ever.
    constexpr T kMostSamples = 1 << 14;
    if (!wanted && binLength > 0) samples = int64_t(std::ceil(std::min(binLength, kMostSamples)));
  }

  /// Calls `visit(pixel, weight)` for the two neighbours of each sample that is in the image.
  void forEachTap(int64_t bin, const auto& visit) const {
    for (int64_t i = 0; i < samples; ++i) {
      T at = start + T(bin) * binLength + (T(i) + T(0.5)) * binLength / T(samples);
      if (!(at >= -1 && at <= T(pixels))) continue;
      at = std::clamp(at, T(0), T(pixels - 1));
      int64_t low = std::min(int64_t(at), pixels - 1);
      visit(low, 1 - (at - T(low)));
      visit(std::min(low + 1, pixels - 1), at - T(low));
    }
  }

  T start, binLength;
  int64_t pixels, samples;
};

struct Geometry {
  Ints images, bins;
  int64_t samples;

  /// Calls `visit(bin, pixel, weight)` for all that a region's bins are made of. Bins and pixels
  /// are counted through their whole tensors.
  template <typename T>
  void forEachTap(const T* regions, int64_t number, const auto& visit) const {
    if (images[0] * images[2] * images[3] == 0) return;
    const T* region = regions + 5 * number;
    auto image = region[0] > 0 ? int64_t(std::min(region[0], T(images[0] - 1))) : 0;
    Axis<T> across(region[1], region[3], bins[3], samples, images[3]),
        down(region[2], region[4], bins[2], samples, images[2]);
    T share = 1 / T(std::max<int64_t>(across.samples * down.samples, 1));
    for (int64_t row = 0, bin = number * bins[2] * bins[3]; row < bins[2]; ++row)
      for (int64_t column = 0; column < bins[3]; ++column, ++bin)
        down.forEachTap(row, [&](int64_t y, T outer) {
          across.forEachTap(column, [&](int64_t x, T inner) {
            visit(bin, (image * images[2] + y) * images[3] + x, outer * inner * share);
          });
        });
  }

  int64_t work() const { return 16 * bins[0] * bins[1] * bins[2] * bins[3]; }
};

template <typename T>
void addScaled(T* to, const T* from, T weight, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) to[i] += weight * from[i];
}

/// Adds several taps to a bin in one pass, so that their loads are under way together.
template <typename T>
class TapBatch {
 public:
  explicit TapBatch(int64_t channels) : channels_(channels) {}

  void add(T* bin, const T* pixel, T weight) {
    if (bin != bin_ || count_ == kTaps) flush();
    bin_ = bin, pixels_[count_] = pixel, weights_[count_++] = weight;
  }

  void flush() {
    if (count_ < kTaps) {
      for (int tap = 0; tap < count_; ++tap)
        addScaled(bin_, pixels_[tap], weights_[tap], channels_);
    } else {
      const auto pixels = pixels_;  // no store can change a local copy
      const auto weights = weights_;
      T* const bin = bin_;
#pragma omp simd
      for (int64_t i = 0; i < channels_; ++i) {
        T sum = bin[i];
#pragma GCC unroll 8
        for (int tap = 0; tap < kTaps; ++tap) sum += weights[tap] * pixels[tap][i];
        bin[i] = sum;
      }
    }
    count_ = 0;
  }

 private:
  static constexpr int kTaps = 8;

  const int64_t channels_;
  T* bin_ = nullptr;
  int count_ = 0;
  std::array<const T*, kTaps> pixels_;
  std::array<T, kTaps> weights_;
};

template <typename T>
Task bindPooling(const RoiAlign& step, const Geometry& geometry, Binder& binder) {
  const Machine& machine = binder.machine;
  int64_t count = geometry.bins[0], channels = geometry.bins[1],
          size = channels * geometry.bins[2] * geometry.bins[3];
  return [=, threads = binder.useThreads(threadsFor(machine, count, geometry.work())),
          from = binder.address(step.images), boxes = binder.address(step.regions),
          to = binder.address(step.bins)](const Frame& frame) {
    T *pixels = elementsAt<T>(from, frame), *result = elementsAt<T>(to, frame);
    parallelFor(machine, threads, count, [&](int, int64_t begin, int64_t end) {
      vectorized(machine.isa, [&]<typename>() {
        for (int64_t i = begin; i < end; ++i) {
          std::fill_n(result + i * size, size, 0);
          TapBatch<T> batch(channels);
          geometry.forEachTap(
              elementsAt<T>(boxes, frame), i, [&](int64_t bin, int64_t pixel, T weight) {
                batch.add(result + bin * channels, pixels + pixel * channels, weight);
              });
          batch.flush();
        }
      });
    });
  };
}

template <typename T>
Task bindPoolingGradient(const RoiAlign& step, const Geometry& geometry, Binder& binder) {
  const Machine& machine = binder.machine;
  int64_t channels = geometry.bins[1], size = binder.evaluate(numel(step.images.shape));
  return [=, threads = binder.useThreads(threadsFor(machine, channels / 32, geometry.work())),
          from = binder.address(step.bins), boxes = binder.address(step.regions),
          to = binder.address(step.images)](const Frame& frame) {
    T *grad = elementsAt<T>(from, frame), *result = elementsAt<T>(to, frame);
    std::fill_n(result, size, 0);
    // Regions overlap, so the threads share out the channels.
    parallelFor(machine, threads, channels, [&](int, int64_t begin, int64_t end) {
      vectorized(machine.isa, [&]<typename>() {
        for (int64_t i = 0; i < geometry.bins[0]; ++i)
          geometry.forEachTap(elementsAt<T>(boxes, frame), i,
                              [&](int64_t bin, int64_t pixel, T weight) {
                                addScaled(result + pixel * channels + begin,
                                          grad + bin * channels + begin, weight, end - begin);
                              });
      });
    });
  };
}

}  // namespace

Task bindStep(const RoiAlign& step, Binder& binder) {
  Geometry geometry{binder.evaluate(step.images.shape), binder.evaluate(step.bins.shape),
                    step.samples};
  return forFloat(step.images.dtype, [&]<typename T>(T) {
    return step.isGradient ? bindPoolingGradient<T>(step, geometry, binder)
                           : bindPooling<T>(step, geometry, binder);
  });
}

}  // namespace lazuli::runtime
