#pragma once

#include "targets/tosa/layouts.h"

namespace lazuli::targets {

/// TOSA's ops for images, all of which are channels-last.
class TosaImages : public TosaLayouts {
 public:
  using TosaLayouts::TosaLayouts;

  /// Whether one of them serves for a transposed convolution, a pooling or a resize.
  static bool takes(mlir::Operation* op);

 protected:
  /// The addition of a bias, if that is the only use of a convolution's result.
  static mlir::Operation* biasAdditionOf(mlir::Operation* op);

  /// Plain or transposed, with that bias.
  Placed convolution(mlir::Operation* op);
  Placed pooling(prim::CompositeOp op);
  Placed resize(prim::CompositeOp op);

 private:
  /// What a window spans, for each dimension between the batch and the channels.
  struct Window {
    Ints extents, strides, padding;
  };

  /// Crops `x`, and gives its margins, so that the last window ends exactly where those do.
  Ints fitMargins(Item& x, const Ints& result, const Window& window);
  Item convolveGroups(const Item& x, Item filter, const Item& bias, mlir::ValueRange zeros,
                      Ints result, int64_t groups, Attributes attributes);
};

}  // namespace lazuli::targets
