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
  return countedLoop(
      doublingsTo(length), {true, x}, [&](const Tensor& round, const Tensors& state) -> Tensors {
        Tensor from = positions(x.shape, last) - (1 << round);
        Tensor earlier = gather(state[1], {x.shape, elementsAt(x, last).follows, {from}});
        return {true, binary(fn, state[1], where(from < 0, identity, earlier))};
      })[1];
}

}  // namespace

const Expansion kExpandScan{"expand-scan", "Restate scans as element-wise ops", expandScan};

}  // namespace lazuli::passes
