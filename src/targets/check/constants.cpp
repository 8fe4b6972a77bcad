#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/IR/ImplicitLocOpBuilder.h>

#include "targets/check/lower.h"

using namespace mlir;

namespace lazuli::upstream {

void fillLargeSplats(func::FuncOp function) {
  constexpr int64_t kFewElements = 1 << 12;
  function.getContext()->loadDialect<linalg::LinalgDialect, tensor::TensorDialect>();
  function.walk([](arith::ConstantOp op) {
    auto type = dyn_cast<RankedTensorType>(op.getType());
    auto splat = dyn_cast<SplatElementsAttr>(op.getValue());
    if (!type || !splat || splat.size() <= kFewElements ||
        !type.getElementType().isSignlessIntOrIndexOrFloat())
      return;
    ImplicitLocOpBuilder builder(op.getLoc(), op);
    Value element =
        builder.create<arith::ConstantOp>(cast<TypedAttr>(splat.getSplatValue<Attribute>()));
    Value empty = builder.create<tensor::EmptyOp>(type, ValueRange());
    op->replaceAllUsesWith(builder.create<linalg::FillOp>(element, empty));
    op.erase();
  });
}

}  // namespace lazuli::upstream
