#include "runtime/gemm/bound_matmul.h"

namespace lazuli::runtime {
namespace {

/// Rows that are contiguous are read where they are. Others are copied, a block at a time.
class MatrixRows : public LeftOperand {
 public:
  MatrixRows(InstructionSet isa, const Matrix& matrix, int64_t depth)
      : isa_(isa), matrix_(matrix), depth_(depth) {}

  void locate(Span rows, int64_t /*segment*/, Span depth, const float** pointers,
              float* spare) const override {
    Matrix part = matrix_.from(rows.begin, depth.begin);
    if (part.across != 1) {
      int64_t stride = conflictFreeStride(depth.size());
      for (int64_t at = 0; at < depth.size(); at += kPanel)
        packPanel(isa_, part.from(0, at), rows.size(), std::min(kPanel, depth.size() - at),
                  spare + at, stride);
      part = {spare, stride, 1};
    }
    for (int64_t row = 0; row < rows.size(); ++row) pointers[row] = &part.at(row, 0);
  }

  PrefetchRange memoryOf(Span rows) const override {
    if (matrix_.across != 1 || matrix_.down != depth_) return {};
    return {&matrix_.at(rows.begin, 0), rows.size() * depth_};
  }

 private:
  InstructionSet isa_;
  Matrix matrix_;
  int64_t depth_;
};

}  // namespace

Packing panelPacking(const PackedLayout& layout, const Machine& machine) {
  const Ints& numbers = layout.numbers;
  const int64_t across = numbers.at(3), depth = numbers[0], columns = numbers[1], down = numbers[2];
  auto forEachPanel = [=](const auto& visit) {
    return [=](float* plain, float* packed) {
      parallelFor(machine, threadsFor(machine, panelsOf(columns), depth * columns),
                  panelsOf(columns), [&](int, int64_t begin, int64_t end) {
                    for (int64_t panel = begin; panel < end; ++panel)
                      visit(Matrix{plain, down, across}.from(0, panel * kPanel),
                            columnsOf(panel, columns).size(), packed + panel * depth * kPanel);
                  });
    };
  };
  return {layout, packedFloats(depth, columns) * sizeof(float),
          asBytes(forEachPanel([=](const Matrix& plain, int64_t width, float* panel) {
            packPanel(machine.isa, plain, depth, width, panel);
          })),
          asBytes(forEachPanel([=](const Matrix& plain, int64_t width, const float* panel) {
            for (int64_t row = 0; row < depth; ++row)
              for (int64_t column = 0; column < width; ++column)
                plain.at(row, column) = panel[row * kPanel + column];
          }))};
}

bool keepsPacked(const Matmul& matmul, const Binder& binder) {
  return matmul.rhs.dtype == DType::Float32 && binder.mayPack(matmul.rhs) &&
         !binder.isBorrowed(matmul.rhs);
}

BoundMatmul::BoundMatmul(const Matmul& matmul, Binder& binder, int threads)
    : isa_(binder.machine.isa),
      left_(matmul.lhs, binder),
      right_(matmul.rhs, binder),
      result_(matmul.result, binder),
      bias_(binder.address(matmul.bias)),
      threads_(threadsFor(
          binder.machine, threads,
          result_.size() * std::max(left_.rows, kTileRows) * right_.rows * right_.columns / 8)),
      gemm_(binder.machine, {result_.rows, result_.columns, 1, left_.columns},
            balancesWell(binder.machine, result_.size()) ? 1 : threads_,
            keepsPacked(matmul, binder)) {
  if (gemm_.isPacked())
    binder.packings[matmul.rhs.slot] = panelPacking(
        {PackedLayout::Panels, {right_.rows, right_.columns, right_.down, right_.across}},
        binder.machine);
}

void BoundMatmul::run(const Frame& frame, int64_t item, std::byte* scratch,
                      const EpilogueCall& epilogue) const {
  int64_t batch = result_.size(), number = item % batch;
  gemm_.run(
      {MatrixRows(isa_, left_.matrix(number, frame), left_.columns), right_.source(number, frame),
       result_.matrix(number, frame), bias_ ? elementsAt<float>(*bias_, frame) : nullptr, epilogue},
      int(item / batch), scratch);
}

}  // namespace lazuli::runtime
