#pragma once

#include "targets/tosa/builder.h"

namespace lazuli::targets {

/// The scalar functions, in TOSA.
class TosaArithmetic : public TosaBuilder {
 public:
  using TosaBuilder::TosaBuilder;

 protected:
  /// `from` is the dtype of the last input.
  Item apply(Fn fn, DType from, DType to, llvm::ArrayRef<Item> inputs);
  /// Brings an i32 into the range of a narrower dtype, as overflow would.
  Item wrap(const Item& x, DType dtype);
  Item asInteger(const Item& flags);
  Item numberLike(const Item& x, prim::Number number) {
    return constant(number, elementOf(x), x.shape.size());
  }

 private:
  Item compare(Fn fn, Item a, Item b);
  std::optional<Item> clamp(Fn fn, const Item& x, const Item& bound);
  Item convert(const Item& x, DType from, DType to);
};

}  // namespace lazuli::targets
