#include "targets/tosa/layouts.h"

using namespace mlir;

namespace lazuli::targets {

std::vector<TosaLayouts::Placed>& TosaLayouts::formsOf(Value original) {
  std::vector<Placed>& forms = forms_[original];
  if (forms.empty())
    forms.push_back({{lookup(original), extentsOf(original)}, plainOrder(original)});
  return forms;
}

Ints TosaLayouts::cheapestOrder(ValueRange originals) {
  auto cost = [&](const Ints& order) {
    int64_t moved = 0;
    for (Value original : originals) {
      const std::vector<Placed>& forms = formsOf(original);
      if (llvm::none_of(forms, [&](const Placed& form) { return form.order == order; }))
        moved += ShapedType::getNumElements(forms.front().item.shape);
    }
    return std::tuple(moved, order != channelsLastOrder(order.size()), !llvm::is_sorted(order));
  };
  Ints best = placed(originals.front()).order;
  for (Value original : originals.drop_front())
    if (Ints order = placed(original).order; order != best && cost(order) < cost(best))
      best = order;
  return best;
}

TosaBuilder::Item TosaLayouts::compact(Value original, const Ints& order) {
  std::vector<Placed>& forms = formsOf(original);
  for (const Placed& form : forms)
    if (form.order == order) return form.item;
  Item moved =
      transpose(forms.front().item, permuted(inversePermutation(forms.front().order), order));
  forms.push_back({moved, order});
  return moved;
}

TosaBuilder::Item TosaLayouts::whole(Value original, const Ints& order) {
  return tile(compact(original, order), permuted(extentsOf(original), order));
}

TosaBuilder::Item TosaLayouts::inOwnType(Value original, const Ints& order) {
  Item x = whole(original, order);
  return prim::dtypeOf(original) == DType::Int8 ? cast(x, builder_.getI8Type()) : x;
}

}  // namespace lazuli::targets
