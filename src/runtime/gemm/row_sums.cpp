#include "runtime/gemm/row_sums.h"

#include "runtime/gemm/bound_matmul.h"
#include "runtime/platform/half.h"

namespace lazuli::runtime {
namespace {

/// Adds `Terms` rows of `right`, with the weights in `left`, to each of the first `rows` of `sums`.
template <typename V, typename T, int Terms>
void addWeightedRows(const Matrix left, const SourceMatrix right, const Matrix sums, int64_t rows,
                     int64_t columns) {
  int64_t column = 0;
  for (; column + kLanes<V> <= columns; column += kLanes<V>) {
    V terms[Terms];
#pragma GCC unroll 8
    for (int i = 0; i < Terms; ++i) terms[i] = load<V>(right.address<T>(i) + column);
    for (int64_t row = 0; row < rows; ++row) {
      float* to = &sums.at(row, 0) + column;
      const float* weights = &left.at(row, 0);
      V sum = load<V>(to);
#pragma GCC unroll 8
      for (int i = 0; i < Terms; ++i) sum += weights[i] * terms[i];
      store(to, sum);
    }
  }
  for (; column < columns; ++column)
    for (int64_t row = 0; row < rows; ++row)
      for (int i = 0; i < Terms; ++i)
        sums.at(row, column) += left.at(row, i) * toFloat(*right.address<T>(i, column));
}

}  // namespace

void addProduct(InstructionSet isa, const Matrix& left, const SourceMatrix& right,
                const Matrix& sums, int64_t rows, int64_t depth, int64_t columns) {
  constexpr int kTermsAtOnce = 8;
  vectorized(isa, right.dtype, [&]<typename V, typename T>() {
    int64_t at = 0;
    for (; at + kTermsAtOnce <= depth; at += kTermsAtOnce)
      addWeightedRows<V, T, kTermsAtOnce>(left.from(0, at), right.from(at, 0), sums, rows, columns);
    for (; at < depth; ++at)
      addWeightedRows<V, T, 1>(left.from(0, at), right.from(at, 0), sums, rows, columns);
  });
}

Task bindRowSums(const Matmul& matmul, const std::optional<Epilogue>& epilogue, Binder& binder) {
  constexpr int64_t kMostRows = 4, kMostPanelsInPart = 32;
  MatrixBatch left(matmul.lhs, binder), right(matmul.rhs, binder), result(matmul.result, binder);
  if (keepsPacked(matmul, binder) || result.size() != 1 || result.rows > kMostRows ||
      left.across != 1 || right.across != 1 || result.columns < 2 * kPanel)
    return {};
  const Machine& machine = binder.machine;
  const int64_t panels = panelsOf(result.columns);
  const int threads = binder.useThreads(threadsFor(machine, panels, right.rows * right.columns));
  const int64_t parts = divideCeil(panels, threads * kMostPanelsInPart) * threads;
  binder.cost.add(costOf(left, right, result));
  return [=, bias = binder.address(matmul.bias),
          finish = BoundEpilogue(epilogue, binder, result.rows)](const Frame& frame) {
    const EpilogueCall epilogueCall = finish.in(frame);
    parallelForStealing(machine, threads, parts, [&](int, int64_t part) {
      Span share = Span{0, panels}.share(part, parts);
      Span columns{share.begin * kPanel, std::min(share.end * kPanel, result.columns)};
      Matrix sums = result.matrix(0, frame).from(0, columns.begin);
      for (int64_t row = 0; row < result.rows; ++row)
        for (int64_t i = 0; i < columns.size(); ++i)
          sums.at(row, i) = bias ? elementsAt<float>(*bias, frame)[columns.begin + i] : 0;
      addProduct(machine.isa, left.matrix(0, frame), right.source(0, frame).from(0, columns.begin),
                 sums, result.rows, left.columns, columns.size());
      epilogueCall({0, result.rows}, columns);
    });
  };
}

}  // namespace lazuli::runtime
