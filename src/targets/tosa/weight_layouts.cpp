#include "targets/tosa/weight_layouts.h"

#include <mlir/Dialect/Tosa/IR/TosaOps.h>
#include <mlir/IR/DialectResourceBlobManager.h>

#include "ir/prim.h"
#include "targets/weights.h"

using namespace mlir;

namespace lazuli::targets {
namespace {

Weight transposed(const Weight& weight, const Ints& dims) {
  Ints shape = permuted(weight.shape, dims),
       strides = permuted(evaluate(contiguousStrides(toShape(weight.shape)), {}), dims);
  size_t width = byteWidth(weight.dtype);
  auto bytes = std::make_shared<std::vector<std::byte>>(weight.bytes());
  for (int64_t to = 0; to < ShapedType::getNumElements(shape); ++to) {
    int64_t from = 0;
    for (int64_t dim = std::ssize(shape), rest = to; dim-- > 0; rest /= shape[dim])
      from += rest % shape[dim] * strides[dim];
    std::copy_n(weight.data.get() + from * width, width, bytes->data() + to * width);
  }
  return {weight.dtype, shape, {bytes, bytes->data()}};
}

}  // namespace

void rearrangeWeights(func::FuncOp function) {
  for (Operation& op : llvm::make_early_inc_range(function.front())) {
    if (!isa<tosa::TransposeOp, tosa::ReshapeOp>(op)) continue;
    auto constant = op.getOperand(0).getDefiningOp<tosa::ConstOp>();
    auto resource = constant ? dyn_cast<DenseResourceElementsAttr>(constant.getValues()) : nullptr;
    if (!resource || !constant->hasOneUse()) continue;
    auto type = cast<RankedTensorType>(op.getResult(0).getType());
    auto transpose = dyn_cast<tosa::TransposeOp>(op);
    constant.setValuesAttr(
        transpose ? writeWeight(transposed(readWeight(resource), {transpose.getPerms().begin(),
                                                                  transpose.getPerms().end()}),
                                type, nameOfWeight(resource))
                  : ElementsAttr(DenseResourceElementsAttr::get(type, resource.getRawHandle())));
    constant.getResult().setType(type);
    op.replaceAllUsesWith(constant);
    op.erase();
  }
  prim::eraseDeadOps(function.front());
}

}  // namespace lazuli::targets
