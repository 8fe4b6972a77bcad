#include "runtime/gemm/split_k.h"

#include <algorithm>
#include <utility>

#include "runtime/gemm/blocked_gemm.h"
#include "runtime/gemm/matrix_batch.h"
#include "runtime/platform/memory.h"
#include "runtime/platform/simd.h"

namespace lazuli::runtime {
namespace {

constexpr int64_t kSliceDepth = 96;

/// Its scratch memory holds its sums, then a panel, then a pointer for each row.
struct SplitKPart {
  Machine machine;
  int64_t rows, columns;

  /// Of the sums. They fill whole vectors.
  int64_t width() const { return divideCeil(columns, machine.lanes()) * machine.lanes(); }
  size_t bytes() const {
    return aligned((rows * width() + kSliceDepth * kPanel) * sizeof(float) + rows * sizeof(float*));
  }

  void sum(const Matrix& left, const SourceMatrix& right, Span depth, float* scratch) const {
    Matrix sums{scratch, width(), 1};
    float* panel = std::fill_n(scratch, rows * width(), 0.0F);
    auto** pointers = reinterpret_cast<const float**>(panel + kSliceDepth * kPanel);
    const int64_t panels = panelsOf(columns);
    for (int64_t at = depth.begin; at < depth.end; at += kSliceDepth) {
      int64_t length = std::min(kSliceDepth, depth.end - at), next = at + length;
      for (int64_t row = 0; row < rows; ++row) pointers[row] = &left.at(row, at);
      for (int64_t i = 0; i < panels; ++i) {
        packPanel(machine.isa, right.from(at, i * kPanel), length, columnsOf(i, columns).size(),
                  panel);
        // Each call fetches its share of the next slice of the wider operand.
        SourceMatrix wider = right.down >= left.across ? right : SourceMatrix(left).transposed();
        Span share = Span{0, std::min(kSliceDepth, depth.end - next) * wider.down}.share(i, panels);
        SourceMatrix slice(wider.from(next, 0).data, 0, 1, wider.dtype);
        multiply(
            machine.isa,
            {pointers, 1, length, left.across, panel, {0, rows}, columnsOf(i, width()), sums, sums},
            share.size() ? slice.memoryOf({0, 1}, share) : PrefetchRange{});
      }
    }
  }
};

}  // namespace

Task bindSplitK(const Matmul& matmul, const std::optional<Epilogue>& epilogue, Binder& binder) {
  MatrixBatch left(matmul.lhs, binder), right(matmul.rhs, binder), result(matmul.result, binder);
  const Machine& machine = binder.machine;
  SplitKPart part{machine, result.rows, result.columns};
  int64_t depth = left.columns;
  int parts = threadsFor(machine, depth / kSliceDepth, part.rows * depth * part.columns / 8);
  // Adding up the parts must cost little beside reading the operands.
  if (result.size() != 1 || matmul.bias || left.across == 1 || right.across != 1 ||
      std::cmp_greater(part.bytes(), machine.privateCacheBytes / 3) ||
      depth * (part.rows + part.columns) < 8 * parts * part.rows * part.width())
    return {};
  StepCost cost = costOf(left, right, result);
  binder.cost = {cost.detail + ", split-K", binder.cost.operations + cost.operations};
  binder.useThreads(parts);
  binder.needScratch(parts * part.bytes());
  return [=, finish = BoundEpilogue(epilogue, binder, part.rows)](const Frame& frame) {
    auto scratchOf = [&](int64_t i) {
      return reinterpret_cast<float*>(frame.scratch + i * part.bytes());
    };
    parallelForStealing(machine, parts, parts, [&](int, int64_t i) {
      part.sum(left.matrix(0, frame), right.source(0, frame), Span{0, depth}.share(i, parts),
               scratchOf(i));
    });
    Matrix total = result.matrix(0, frame);
    for (int64_t row = 0, width = part.width(); row < part.rows; ++row) {
      float* to = &total.at(row, 0);
      std::copy_n(scratchOf(0) + row * width, part.columns, to);
      for (int i = 1; i < parts; ++i)
        std::transform(to, to + part.columns, scratchOf(i) + row * width, to, std::plus());
    }
    finish.in(frame)({0, part.rows}, {0, part.columns});
  };
}

}  // namespace lazuli::runtime
