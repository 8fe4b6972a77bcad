#pragma once

#include "runtime/core/binder.h"
#include "runtime/gemm/matrix.h"

namespace lazuli::runtime {

/// The matrices in the last two dimensions of a view, for known sizes.
class MatrixBatch {
 public:
  MatrixBatch(const View& view, Binder& binder)
      : dtype(view.dtype), start_(binder.address(view)), width_(byteWidth(view.dtype)) {
    Ints shape = binder.evaluate(view.shape), strides = binder.evaluate(view.strides);
    rows = shape.end()[-2], columns = shape.back();
    // The stride along an extent of 1 may be anything.
    across = columns == 1 ? 1 : strides.back();
    down = rows > 1 ? strides.end()[-2] : across == 1 ? columns : 1;
    for (size_t dim = shape.size() - 2; dim-- > 0;) outer_.emplace_back(shape[dim], strides[dim]);
  }

  int64_t size() const {
    int64_t count = 1;
    for (auto [extent, stride] : outer_) count *= extent;
    return count;
  }
  std::byte* at(int64_t number, const Frame& frame) const {
    std::byte* address = start_.in(frame);
    for (auto [extent, stride] : outer_) {
      address += number % extent * stride * width_;
      number /= extent;
    }
    return address;
  }
  /// For float32 alone.
  Matrix matrix(int64_t number, const Frame& frame) const {
    return {reinterpret_cast<float*>(at(number, frame)), down, across};
  }
  SourceMatrix source(int64_t number, const Frame& frame) const {
    return {at(number, frame), down, across, dtype};
  }
  /// How many neighbours in the batch are one and the same matrix.
  int64_t repeats() const {
    int64_t count = 1;
    for (auto [extent, stride] : outer_) {
      if (extent > 1 && stride != 0) break;
      count *= extent;
    }
    return count;
  }

  DType dtype;
  int64_t rows, columns, down, across;

 private:
  Address start_;
  int64_t width_;
  std::vector<std::pair<int64_t, int64_t>> outer_;  // extents and strides, from the innermost
};

inline StepCost costOf(const MatrixBatch& left, const MatrixBatch& right,
                       const MatrixBatch& result) {
  return {std::format("{}{}x{}x{}", result.size() > 1 ? std::format("{} of ", result.size()) : "",
                      left.rows, left.columns, right.columns),
          2 * result.size() * left.rows * left.columns * right.columns};
}

}  // namespace lazuli::runtime
