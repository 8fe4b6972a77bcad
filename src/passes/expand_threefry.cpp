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

struct WordsWithoutOverflow : Words {
  /// Numbers of opposite signs cannot overflow, and flipping the sign bit adds 2^31.
  static Tensor add(const Tensor& a, const Tensor& b) {
    Tensor flip = ~(a ^ b) & INT32_MIN;
    return ((a ^ flip) + b) ^ flip;
  }
};

template <typename Arithmetic>
Replacement expandThreefry(Operation* op) {
  auto bits = dyn_cast<prim::MapOp>(op);
  if (!bits || bits.getFunction() != Fn::Threefry) return {};
  auto word = [&](int number) { return unbroadcast(op->getOperand(number)); };
  return broadcast(threefry(Arithmetic(), word(0), word(1), word(2), word(3)), resultShape(op));
}

}  // namespace

const Expansion kExpandThreefry{"expand-threefry", "Restate random bits as 32-bit arithmetic",
                                expandThreefry<Words>};

const Expansion kExpandThreefryWithoutOverflow{"expand-threefry-without-overflow",
                                               "The same, for a target whose sums must not wrap",
                                               expandThreefry<WordsWithoutOverflow>};

}  // namespace lazuli::passes
