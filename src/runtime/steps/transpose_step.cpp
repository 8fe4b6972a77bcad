#include "runtime/gemm/matrix_batch.h"
#include "runtime/gemm/micro_kernel.h"
#include "runtime/platform/transpose.h"
#include "runtime/steps/bind.h"

namespace lazuli::runtime {
namespace {

/// The last square overlaps the one before it, if need be.
template <typename V>
void copyBySquares(const Matrix& from, const Matrix& to, Span rows, Span columns) {
  for (int64_t y = rows.begin; y < rows.end; y += kLanes<V>) {
    for (int64_t x = columns.begin; x < columns.end; x += kLanes<V>) {
      int64_t row = std::min(y, rows.end - kLanes<V>),
              column = std::min(x, columns.end - kLanes<V>);
      transposeSquare<V>(&from.at(row, column), from.across, &to.at(row, column), to.down);
    }
  }
}

/// For few columns, such as an image's colours. It beats a gather with most lanes idle.
void copyByElements(Matrix from, Matrix to, Span rows, Span columns) {
  for (int64_t column = columns.begin; column < columns.end; ++column)
#pragma GCC unroll 8
    for (int64_t row = rows.begin; row < rows.end; ++row) to.at(row, column) = from.at(row, column);
}

}  // namespace

Task bindStep(const Transpose& step, Binder& binder) {
  const Machine& machine = binder.machine;
  MatrixBatch from(step.source, binder), to(step.result, binder);
  // A patch is a few cache lines each way.
  constexpr int64_t kWidth = 64;
  bool isNarrow = to.columns < Transpose::kNarrowest;
  int64_t height = isNarrow ? 512 : kWidth, down = divideCeil(to.rows, height),
          across = divideCeil(to.columns, kWidth), patches = to.size() * down * across;
  int threads =
      binder.useThreads(threadsFor(machine, patches, 2 * to.size() * to.rows * to.columns));
  return [=](const Frame& frame) {
    parallelFor(machine, threads, patches, [&](int, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        Matrix read{reinterpret_cast<float*>(from.at(i / across / down, frame)), 1, from.across},
            written{reinterpret_cast<float*>(to.at(i / across / down, frame)), to.down, 1};
        int64_t top = i / across % down * height, left = i % across * kWidth;
        Span rows{top, std::min(top + height, to.rows)},
            columns{left, std::min(left + kWidth, to.columns)};
        if (isNarrow)
          copyByElements(read, written, rows, columns);
        else
          vectorized(machine.isa,
                     [=]<typename V>() { copyBySquares<V>(read, written, rows, columns); });
      }
    });
  };
}

}  // namespace lazuli::runtime
