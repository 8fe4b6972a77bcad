#include "engine/quantized_sizes.h"

#include <llvm/ADT/SetVector.h>

#include "ir/prim.h"

using namespace mlir;

namespace lazuli {
namespace {

/// The stable arguments from which a value follows by views and element-wise ops.
SmallVector<Value> stableSourcesOf(Value value, std::span<const ArgumentRole> roles) {
  llvm::SetVector<Value> seen;
  seen.insert(value);
  for (size_t i = 0; i < seen.size(); ++i)
    if (Operation* op = seen[i].getDefiningOp();
        prim::isView(op) || isa_and_nonnull<prim::MapOp>(op))
      seen.insert_range(op->getOperands());
  return llvm::filter_to_vector(seen, [&](Value each) {
    auto argument = dyn_cast<BlockArgument>(each);
    return argument && argument.getArgNumber() < roles.size() &&
           roles[argument.getArgNumber()].stable;
  });
}

Size withSymbols(Size size, function_ref<Size(int)> replacement) {
  return size.fold<Size>([](int64_t number) { return Size(number); }, replacement,
                         [](char operation, Size a, Size b, std::span<const Size>) {
                           return operation == '+' ? a + b : a * b;
                         });
}

}  // namespace

bool fixSizesOfQuantizedWeights(func::FuncOp function, std::span<const ArgumentRole> roles,
                                Bindings& bindings) {
  auto isInt8 = [](Value value) { return prim::dtypeOf(value) == DType::Int8; };
  if (llvm::none_of(function.getArguments(), isInt8)) return false;
  std::set<int> fixed;
  for (Operation& op : function.getOps()) {
    if (!isa<prim::MatmulOp, prim::ConvOp>(op)) continue;
    SmallVector<Value> sources = stableSourcesOf(op.getOperand(1), roles);
    if (llvm::none_of(sources, isInt8)) continue;
    for (Value source : sources)
      for (Size extent : prim::shapeOf(source))
        withSymbols(extent, [&](int symbol) { return fixed.insert(symbol), Size(1); });
  }
  bool hasChanged = false;
  for (std::optional<ops::Number>& bound : bindings)
    // The generalizer only adds and multiplies.
    if (Size* size = bound ? std::get_if<Size>(&*bound) : nullptr) {
      Size before = std::exchange(*size, withSymbols(*size, [&](int symbol) {
        return fixed.contains(symbol) ? Size::symbol(symbol).example() : Size::symbol(symbol);
      }));
      hasChanged |= !before.same(*size);
    }
  return hasChanged;
}

}  // namespace lazuli
