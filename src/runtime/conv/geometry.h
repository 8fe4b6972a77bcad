// A convolution in up to three dimensions and with any groups, for known sizes.
#pragma once

#include <array>

#include "runtime/conv/filter_block.h"
#include "runtime/core/binder.h"

namespace lazuli::runtime::general {

/// Missing dimensions come first, and have the extent 1.
inline constexpr int kDims = 3;
using Point = std::array<int64_t, kDims>;

inline int64_t volumeOf(const Point& extents) { return extents[0] * extents[1] * extents[2]; }

inline Point lastDims(const Ints& values, size_t count, int64_t missing) {
  Point point{missing, missing, missing};
  for (size_t i = 1; i <= count; ++i) point.at(kDims - i) = values[values.size() - i];
  return point;
}

inline Point pointAt(int64_t number, const Point& extents) {
  return {number / extents[2] / extents[1] % extents[0], number / extents[2] % extents[1],
          number % extents[2]};
}

/// Walks through the pixels of a batch in order.
struct Cursor {
  Cursor(int64_t number, const Point& extents)
      : image(number / volumeOf(extents)), place(pointAt(number, extents)), extents(extents) {}

  void advance() {
    for (int dim = kDims; dim-- > 0; place[dim] = 0)
      if (++place[dim] < extents[dim]) return;
    ++image;
  }

  int64_t image;
  Point place, extents;
};

/// A channels-last batch.
struct Volumes {
  Volumes(const View& view, Binder& binder) : address(binder.address(view)) {
    const Ints shape = binder.evaluate(view.shape);
    batch = shape[0], channels = shape[1], extents = lastDims(shape, shape.size() - 2, 1);
  }

  /// Of the pixel at `position * steps + shift`, or -1 if that is outside.
  int64_t offsetOf(const Cursor& position, const Point& steps, const Point& shift) const {
    int64_t pixel = position.image;
    for (int dim = 0; dim < kDims; ++dim) {
      const int64_t at = position.place[dim] * steps[dim] + shift[dim];
      if (at < 0 || at >= extents[dim]) return -1;
      pixel = pixel * extents[dim] + at;
    }
    return pixel * channels;
  }

  Address address;
  int64_t batch, channels;
  Point extents;
};

struct Tap {
  int64_t number;
  Point shift;           ///< From a row's place to the pixel that it reads.
  int64_t filterOffset;  ///< Of its first weight.
};

/// What all directions know about a convolution.
struct Geometry {
  Geometry(const Convolution& conv, Binder& binder)
      : machine(binder.machine),
        input(conv.input, binder),
        output(conv.output, binder),
        filter(binder.address(conv.filter)),
        groups(conv.groups),
        strides(lastDims(conv.strides, conv.strides.size(), 1)) {
    const size_t dims = conv.strides.size();
    const Ints filterStrides = binder.evaluate(conv.filter.strides);
    outputStride = filterStrides[0], inputStride = filterStrides[1];
    const Point window = lastDims(binder.evaluate(conv.filter.shape), dims, 1),
                tapStrides = lastDims(filterStrides, dims, 0),
                padding = lastDims(conv.padding, dims, 0),
                dilations = lastDims(conv.dilations, dims, 1);
    for (int64_t number = 0; number < volumeOf(window); ++number) {
      const Point place = pointAt(number, window);
      Tap& tap = taps.emplace_back(number);
      for (int dim = 0; dim < kDims; ++dim) {
        tap.shift[dim] = place[dim] * dilations[dim] - padding[dim];
        tap.filterOffset += place[dim] * tapStrides[dim];
      }
    }
  }

  int64_t inputs() const { return input.channels / groups; }
  int64_t outputs() const { return output.channels / groups; }
  /// Of one group.
  PlainFilter plainFilter() const {
    PlainFilter plain{outputs(), inputs(), outputStride, inputStride};
    for (const Tap& tap : taps) plain.tapOffsets.push_back(tap.filterOffset);
    return plain;
  }
  int64_t pixels() const { return output.batch * volumeOf(output.extents); }
  int64_t multiplications() const {
    return pixels() * output.channels * inputs() * std::ssize(taps);
  }

  Machine machine;
  Volumes input, output;
  Address filter;
  int64_t groups, outputStride, inputStride;
  Point strides;
  std::vector<Tap> taps;
};

Task bindCorrelation(const Convolution& conv, Binder& binder);
Task bindFilterGradient(const Convolution& conv, Binder& binder);

}  // namespace lazuli::runtime::general
