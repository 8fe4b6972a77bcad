#include "passes/expansion.h"

namespace lazuli::passes {
namespace {

Replacement expandReversals(Operation* op) {
  auto part = dyn_cast<prim::SliceOp>(op);
  if (!part) return {};
  Shape starts = part.getStarts(), steps = part.getSteps(), counts = resultShape(op);
  Ints reversed;
  for (int64_t dim = 0; dim < std::ssize(steps); ++dim) {
    if (steps[dim] >= 0) continue;
    reversed.push_back(dim);
    starts[dim] += (counts[dim] - 1) * steps[dim];
    steps[dim] = -steps[dim];
  }
  if (reversed.empty()) return {};
  return reverse(slice(operandOf(op, 0), starts, counts, steps), reversed);
}

}  // namespace

const Expansion kExpandReversals{"expand-reversals",
                                 "Restate a slice with negative steps as a slice and a reverse",
                                 expandReversals};

}  // namespace lazuli::passes
