#include "passes/expansion.h"

namespace lazuli::passes {
namespace {

Replacement expandWindows(Operation* op) {
  auto sliding = dyn_cast<prim::WindowsOp>(op);
  if (!sliding) return {};
  Tensor x = operandOf(op, 0);
  Shape shape = resultShape(op);
  int64_t count = std::ssize(sliding.getStrides()), dim = x.rank() - count;
  for (auto [stride, dilation] : llvm::zip(sliding.getStrides(), sliding.getDilations())) {
    Tensors taps;
    for (int64_t tap : range(0, shape[dim + count].pinned()))
      taps.push_back(unsqueeze(narrow(x, dim, tap * dilation, shape[dim], stride), x.rank()));
    x = concat(taps, x.rank());
    ++dim;
  }
  return x;
}

}  // namespace

const Expansion kExpandWindows{"expand-windows", "Restate windows as a slice for each tap",
                               expandWindows};

}  // namespace lazuli::passes
