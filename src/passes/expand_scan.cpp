// Each round combines an element with the one twice as far before it as in the last round.

#include "passes/expansion.h"

namespace lazuli::passes {
namespace {

Replacement expandScan(Operation* op) {
  auto running = dyn_cast<prim::ScanOp>(op);
  if (!running) return {};
  Fn fn = running.getFunction();
  Tensor x = operandOf(op, 0), identity = identityOf(fn, x.dtype);
  int64_t last = x.rank() - 1;
  Size length = x.shape[last];
  if (length.isConstant()) {
    for (int64_t distance = 1; distance < length; distance *= 2)
      x = binary(fn, x, shifted(x, last, distance, identity));
    return x;
  }
  return loop({Tensor(length) > 1, x, 1}, [&](const Tensors& state) -> Tensors {
    Tensor from = positions(x.shape, last) - state[2];
    Tensor earlier = gather(state[1], {x.shape, elementsAt(x, last).follows, {from}});
    return {state[2] * 2 < length, binary(fn, state[1], where(from < 0, identity, earlier)),
            state[2] * 2};
  })[1];
}

}  // namespace

const Expansion kExpandScan{"expand-scan", "Restate scans as element-wise ops", expandScan};

}  // namespace lazuli::passes
