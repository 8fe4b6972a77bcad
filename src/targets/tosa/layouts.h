#pragma once

#include "targets/tosa/arithmetic.h"

namespace lazuli::targets {

/// Keeps each value with its dimensions in the order that the op before it left them, and
/// transposes only for an op that needs another. So an image stays channels-last from one
/// convolution to the next.
class TosaLayouts : public TosaArithmetic {
 public:
  using TosaArithmetic::TosaArithmetic;

 protected:
  /// Dimension `i` of the item is dimension `order[i]` of the value that it stands for. It has
  /// extent 1 where that only repeats, since element-wise ops broadcast.
  struct Placed {
    Item item;
    Ints order;
  };

  static Ints extentsOf(mlir::Value original) {
    return llvm::cast<mlir::ShapedType>(original.getType()).getShape().vec();
  }
  static Ints plainOrder(mlir::Value original) { return range(0, prim::rankOf(original)); }
  /// Where dimension `dim` lies in an item of that order.
  static int64_t axisOf(const Ints& order, int64_t dim) {
    return llvm::find(order, dim) - order.begin();
  }

  void remember(mlir::Value original, const Placed& placed) { forms_[original] = {placed}; }
  Placed placed(mlir::Value original) { return formsOf(original).front(); }
  /// The order in which the fewest elements of these values must move.
  Ints cheapestOrder(mlir::ValueRange originals);

  Item compact(mlir::Value original, const Ints& order);
  /// With all its repeats.
  Item whole(mlir::Value original, const Ints& order);
  Item whole(mlir::Value original) { return whole(original, plainOrder(original)); }
  /// The same, but int8 as i8, for the ops that take it so.
  Item inOwnType(mlir::Value original, const Ints& order);

 private:
  /// The first is the op's own result.
  std::vector<Placed>& formsOf(mlir::Value original);

  llvm::DenseMap<mlir::Value, std::vector<Placed>> forms_;
};

}  // namespace lazuli::targets
