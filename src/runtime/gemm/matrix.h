#pragma once

#include <cstddef>

#include "runtime/platform/parallel.h"
#include "support/dtype.h"

namespace lazuli::runtime {

struct Matrix {
  float* data;
  int64_t down, across;

  float& at(int64_t row, int64_t column) const { return data[row * down + column * across]; }
  Matrix from(int64_t row, int64_t column) const { return {&at(row, column), down, across}; }
};

/// An odd number of cache lines keeps rows of so many floats in different sets.
inline int64_t conflictFreeStride(int64_t columns) { return (divideCeil(columns, 16) | 1) * 16; }

/// Memory to fetch into the cache while the arithmetic goes on: `runs` runs of `length` floats.
struct PrefetchRange {
  /// Of a single run.
  PrefetchRange share(int64_t number, int64_t count) const {
    const Span part = Span{0, length}.share(number, count);
    return {start + part.begin, part.size()};
  }

  const float* start = nullptr;
  int64_t length = 0, runs = 1, stride = 0;
};

/// A matrix that is only read, and so may also be in half precision.
struct SourceMatrix {
  SourceMatrix(const void* data, int64_t down, int64_t across, DType dtype = DType::Float32)
      : data(data), down(down), across(across), dtype(dtype) {}
  SourceMatrix(const Matrix& matrix) : SourceMatrix(matrix.data, matrix.down, matrix.across) {}

  /// `T` must be the type of its elements.
  template <typename T>
  const T* address(int64_t row = 0, int64_t column = 0) const {
    return static_cast<const T*>(data) + row * down + column * across;
  }
  SourceMatrix from(int64_t row, int64_t column) const {
    return {static_cast<const std::byte*>(data) + (row * down + column * across) * width(), down,
            across, dtype};
  }
  SourceMatrix transposed() const { return {data, across, down, dtype}; }

  /// The memory of a block. The rows or the columns must be contiguous.
  PrefetchRange memoryOf(Span rows, Span columns) const {
    const auto* start = from(rows.begin, columns.begin).address<float>();
    auto floats = [&](int64_t elements) { return divideCeil(elements * width(), sizeof(float)); };
    return across == 1 ? PrefetchRange{start, floats(columns.size()), rows.size(), floats(down)}
                       : PrefetchRange{start, floats(rows.size()), columns.size(), floats(across)};
  }

  int64_t width() const { return isHalf(dtype) ? 2 : 4; }

  const void* data;
  int64_t down, across;
  DType dtype;
};

}  // namespace lazuli::runtime
