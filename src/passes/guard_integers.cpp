// Primitives are defined for all operands, but the targets' divisions and shifts are not.

#include "passes/expansion.h"

namespace lazuli::passes {
namespace {

Replacement guardIntegers(Operation* op) {
  auto function = dyn_cast<prim::MapOp>(op);
  if (!function || op->getNumOperands() != 2 || isFloat(prim::dtypeOf(function))) return {};
  Fn fn = function.getFunction();
  Tensor a = operandOf(op, 0), b = operandOf(op, 1);
  std::optional<prim::Number> splat = prim::splatOf(op->getOperand(1));
  int64_t known = splat && !isFloat(b.dtype) ? std::get<int64_t>(*splat) : -1,
          width = 8 * byteWidth(a.dtype);
  if ((fn == Fn::Shl || fn == Fn::Shr) && (known < 0 || known >= width))
    return binary(fn, a, b & (width - 1));
  if ((fn != Fn::Div && fn != Fn::Rem) || known > 0) return {};
  if (isUnsigned(a.dtype)) return binary(fn, a, where(b == 0, 1, b));
  // The lowest number over -1 overflows.
  Tensor result = binary(fn, a, where((b == 0) | (b == -1), 1, b));
  return fn == Fn::Div ? result * where(b == -1, b, 1) : result;
}

}  // namespace

const Expansion kGuardIntegers{
    "guard-integers", "Keep integer divisors and shift counts in their safe ranges", guardIntegers};

}  // namespace lazuli::passes
