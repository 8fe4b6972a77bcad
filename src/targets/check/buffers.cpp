#include <mlir/Dialect/Bufferization/Transforms/BufferViewFlowAnalysis.h>
#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Dialect/MemRef/IR/MemRef.h>
#include <mlir/IR/IRMapping.h>
#include <mlir/Transforms/RegionUtils.h>

#include <mlir/Dialect/Arith/Utils/Utils.h>
#include <mlir/IR/ImplicitLocOpBuilder.h>
#include <map>

#include "targets/check/lower.h"

using namespace mlir;

namespace lazuli::upstream {
namespace {

bool isHot(linalg::LinalgOp op) {
  constexpr int64_t kFewIterations = 1 << 15;
  SmallVector<int64_t> extents = op.getStaticLoopRanges();
  return ShapedType::isDynamicShape(extents) ||
         ShapedType::getNumElements(extents) > kFewIterations;
}

}  // namespace

void freeBuffers(func::FuncOp function) {
  BufferViewFlowAnalysis aliases(function);
  std::vector<std::pair<memref::AllocOp, Operation*>> lastUses;
  function.walk([&](memref::AllocOp buffer) {
    Operation* last = buffer;
    for (Value alias : aliases.resolve(buffer))
      for (Operation* user : alias.getUsers())
        if (Operation* beside = buffer->getBlock()->findAncestorOpInBlock(*user);
            beside && last->isBeforeInBlock(beside))
          last = beside;
    if (last->getNextNode()) lastUses.emplace_back(buffer, last);
  });
  for (auto [buffer, last] : lastUses)
    OpBuilder(last->getNextNode()).create<memref::DeallocOp>(buffer.getLoc(), buffer);
}

void lowerDynamicExpansions(func::FuncOp function) {
  function.walk([](memref::ExpandShapeOp op) {
    if (op.getOutputShape().size() < 2) return;
    ImplicitLocOpBuilder builder(op.getLoc(), op);
    auto source = builder.create<memref::ExtractStridedMetadataOp>(op.getSrc());
    auto sizes = getMixedValues(op.getStaticOutputShape(), op.getOutputShape(), builder);
    auto [known, offset] = op.getType().getStridesAndOffset();
    auto unlessKnown = [&](int64_t number, Value value) {
      return ShapedType::isDynamic(number) ? OpFoldResult(value) : builder.getIndexAttr(number);
    };
    SmallVector<OpFoldResult> strides(sizes.size());
    for (auto [group, innermost] : llvm::zip(op.getReassociationIndices(), source.getStrides())) {
      Value stride = innermost;
      for (int64_t dim : llvm::reverse(group)) {
        strides[dim] = unlessKnown(known[dim], stride);
        stride = builder.create<arith::MulIOp>(
            stride, getValueOrCreateConstantIndexOp(builder, op.getLoc(), sizes[dim]));
      }
    }
    op->replaceAllUsesWith(builder.create<memref::ReinterpretCastOp>(
        op.getType(), source.getBaseBuffer(), unlessKnown(offset, source.getOffset()), sizes,
        strides));
    op.erase();
  });
}

void outlineOps(func::FuncOp function) {
  std::map<std::string, func::FuncOp> known;
  function.walk([&](linalg::LinalgOp op) {
    llvm::SetVector<Value> used(op->operand_begin(), op->operand_end());
    getUsedValuesDefinedAbove(op->getRegions(), used);
    auto isConstant = [](Value value) {
      return value.getDefiningOp() && value.getDefiningOp()->hasTrait<OpTrait::ConstantLike>();
    };
    auto arguments = llvm::filter_to_vector(used, [&](Value value) { return !isConstant(value); });
    OpBuilder builder(op.getContext());
    auto outlined = func::FuncOp::create(
        op.getLoc(), "op", builder.getFunctionType(ValueRange(arguments).getTypes(), {}));
    builder.setInsertionPointToEnd(outlined.addEntryBlock());
    IRMapping mapping;
    mapping.map(arguments, outlined.getArguments());
    for (Value value : llvm::make_filter_range(used, isConstant))
      builder.clone(*value.getDefiningOp(), mapping);
    builder.clone(*op, mapping);
    builder.create<func::ReturnOp>(op.getLoc());

    std::string text;
    llvm::raw_string_ostream stream(text);
    outlined->print(stream, OpPrintingFlags().assumeVerified());
    auto [entry, isNew] = known.emplace(text, outlined);
    if (isNew) {
      outlined.setName((isHot(op) ? kHotPrefix.str() : "cold") + std::to_string(known.size()));
      OpBuilder(function).insert(outlined);
    } else {
      outlined.erase();
    }
    OpBuilder(op).create<func::CallOp>(op.getLoc(), entry->second, arguments);
    op.erase();
  });
}

}  // namespace lazuli::upstream
