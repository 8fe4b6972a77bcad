#include "passes/expansion.h"

namespace lazuli::passes {
namespace {

/// `source` where the update puts it, with `fill` everywhere else.
Tensor spread(prim::UpdateOp op, Tensor source, const Tensor& fill) {
  for (int64_t dim = 0; Size step : op.getSteps()) {
    if (!step.same(1)) {
      Shape joined = source.shape, gapped = source.shape;
      joined[dim] *= step;
      gapped.insert(gapped.begin() + dim + 1, step);
      source =
          reshape(place(unsqueeze(source, dim + 1), fill, Shape(gapped.size()), gapped), joined);
      source = narrow(source, dim, 0, joined[dim] - step + 1);
    }
    ++dim;
  }
  return place(source, fill, op.getStarts(), resultShape(op));
}

Replacement expandUpdate(Operation* op) {
  auto write = dyn_cast<prim::UpdateOp>(op);
  if (!write) return {};
  Tensor source = operandOf(op, 1);
  if (std::optional<prim::Number> fill = prim::splatOf(write.getBase()))
    return spread(write, source, numberOf(*fill));
  return where(spread(write, full(source.shape, true, DType::Bool), false),
               spread(write, source, 0), operandOf(op, 0));
}

}  // namespace

const Expansion kExpandUpdate{"expand-update", "Restate an update as padding and a selection",
                              expandUpdate};

}  // namespace lazuli::passes
