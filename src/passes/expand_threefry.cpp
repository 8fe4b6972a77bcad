#include "passes/expansion.h"
#include "support/approximations.h"

namespace lazuli::passes {
namespace {

struct Words {
  static Tensor constant(int value) { return value; }
  static Tensor add(const Tensor& a, const Tensor& b) { return a + b; }
  static Tensor exclusiveOr(const Tensor& a, const Tensor& b) { return a ^ b; }
  static Tensor rotateLeft(const Tensor& a, int count) {
    return a << count | (a >> (32 - count) & ((int64_t(1) << count) - 1));
  }
};

Replacement expandThreefry(Operation* op) {
  auto bits = dyn_cast<prim::MapOp>(op);
  if (!bits || bits.getFunction() != Fn::Threefry) return {};
  auto word = [&](int number) { return unbroadcast(op->getOperand(number)); };
  return broadcast(threefry(Words(), word(0), word(1), word(2), word(3)), resultShape(op));
}

}  // namespace

const Expansion kExpandThreefry{"expand-threefry", "Restate random bits as 32-bit arithmetic",
                                expandThreefry};

}  // namespace lazuli::passes
