// Every third element is the first column of a matrix with three columns.

#include "passes/expansion.h"

namespace lazuli::passes {
namespace {

Replacement expandSteps(Operation* op) {
  auto part = dyn_cast<prim::SliceOp>(op);
  if (!part) return {};
  Shape starts = part.getStarts(), steps = part.getSteps(), counts = resultShape(op);
  if (same(steps, Shape(steps.size(), 1))) return {};
  Tensor x = operandOf(op, 0);
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    Size step = counts[dim] == 1 ? 1 : steps[dim];
    x = narrow(x, dim, starts[dim], std::min(counts[dim] * step, x.shape[dim] - starts[dim]));
    if (step == 1) continue;
    Shape whole = x.shape;
    whole[dim] = counts[dim] * step;
    x = squeeze(
        narrow(splitDim(place(x, 0, Shape(x.rank()), whole), dim, counts[dim]), dim + 1, 0, 1),
        {dim + 1});
  }
  return x;
}

}  // namespace

const Expansion kExpandSteps{"expand-steps",
                             "Restate a slice with positive steps as slices without", expandSteps};

}  // namespace lazuli::passes
