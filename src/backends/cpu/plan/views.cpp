#include "backends/cpu/plan/views.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "backends/cpu/plan/composites.h"
#include "backends/cpu/plan/quantized.h"
#include "ir/prim.h"
#include "runtime/core/step.h"

using namespace mlir;

namespace lazuli::cpu {
namespace {

bool isConvolution(Operation* op) {
  return isa<prim::ConvOp, prim::ConvGradInputOp, prim::ConvGradFilterOp>(op);
}

bool isInOrder(const View& view, const Ints& order) {
  return equivalentStrides(view.shape, view.strides, denseStrides(view.shape, order));
}

View partUpdatedBy(prim::UpdateOp update, View view) {
  view.shape = prim::shapeOf(update.getSource());
  for (auto [stride, start, step] :
       llvm::zip(view.strides, update.getStarts(), update.getSteps())) {
    view.offset += start * stride;
    stride *= step;
  }
  return view;
}

std::optional<View> reshaped(View view, const Shape& shape) {
  std::optional<Shape> strides = reshapeStrides(view.shape, view.strides, shape);
  if (!strides) return {};
  view.shape = shape;
  view.strides = *strides;
  return view;
}

bool seeSameElements(const View& a, const View& b) {
  if (a.slot != b.slot || !a.offset.same(b.offset) || !same(a.shape, b.shape)) return false;
  for (auto [extent, first, second] : llvm::zip(a.shape, a.strides, b.strides))
    if (!extent.same(1) && !first.same(second)) return false;
  return true;
}

int countCopies(Value value, const View& view) {
  int copies = 0;
  for (OpOperand& use : value.getUses()) {
    Operation* user = use.getOwner();
    if (!prim::isView(user))
      copies += !accepts(use, view);
    else if (std::optional<View> next = applyView(user, view))
      copies += countCopies(user->getResult(0), *next);
    else
      ++copies;
  }
  return copies;
}

}  // namespace

View broadcastView(View view, const Shape& shape) {
  for (auto [extent, stride] : llvm::zip(view.shape, view.strides))
    if (extent.same(1)) stride = 0;
  view.strides.insert(view.strides.begin(), shape.size() - view.shape.size(), 0);
  view.shape = shape;
  return view;
}

std::optional<View> applyView(Operation* op, const View& input) {
  View view = input;
  view.shape = prim::shapeOf(op->getResult(0));
  if (isa<prim::ReshapeOp>(op)) return reshaped(input, view.shape);
  if (isa<prim::BroadcastOp>(op)) return broadcastView(input, view.shape);
  if (auto transpose = dyn_cast<prim::TransposeOp>(op)) {
    view.strides = permuted(input.strides, transpose.getDims().vec());
  } else if (auto slice = dyn_cast<prim::SliceOp>(op)) {
    for (auto [stride, start, step] :
         llvm::zip(view.strides, slice.getStarts(), slice.getSteps())) {
      view.offset += start * stride;
      stride *= step;
    }
  } else {
    auto windows = cast<prim::WindowsOp>(op);
    size_t dim = input.shape.size() - windows.getStrides().size();
    for (auto [stride, dilation] : llvm::zip(windows.getStrides(), windows.getDilations())) {
      view.strides.push_back(input.strides[dim] * dilation);
      view.strides[dim++] *= stride;
    }
  }
  return view;
}

std::pair<Value, View> narrowestUpdate(Operation* update, const View& result, const Views& views) {
  auto outer = cast<prim::UpdateOp>(update);
  Value source = outer.getSource();
  View part = partUpdatedBy(outer, result);
  auto base = views.find(outer.getBase());
  if (base == views.end()) return {source, part};
  for (View replaced = partUpdatedBy(outer, base->second);;) {
    auto reshape = source.getDefiningOp<prim::ReshapeOp>();
    auto inner = (reshape ? reshape.getInput() : source).getDefiningOp<prim::UpdateOp>();
    auto innerBase = inner ? views.find(inner.getBase()) : views.end();
    if (innerBase == views.end()) return {source, part};
    std::optional<View> from = reshaped(replaced, prim::shapeOf(inner)),
                        to = reshaped(part, prim::shapeOf(inner));
    if (!from || !to || !seeSameElements(*from, innerBase->second)) return {source, part};
    source = inner.getSource();
    replaced = partUpdatedBy(inner, *from);
    part = partUpdatedBy(inner, *to);
  }
}

bool joinsDimensions(Operation* op) {
  if (!isa<prim::ReshapeOp>(op)) return false;
  Shape from = prim::shapeOf(op->getOperand(0));
  return numel(from) != 0 &&
         llvm::any_of(reshapeGroups(from, prim::shapeOf(op->getResult(0))),
                      [](const ReshapeGroup& group) { return group.from.size() > 1; });
}

bool needsMemory(OpOperand& use) {
  Operation* user = use.getOwner();
  return requiredOrder(use) || isConvolution(user) ||
         isa<prim::MatmulOp, prim::CompositeOp, prim::CheckOp>(user) || joinsDimensions(user);
}

std::optional<Ints> requiredOrder(OpOperand& use) {
  Operation* user = use.getOwner();
  bool isFirst = use.getOperandNumber() == 0,
       pools = isa<prim::RoiAlignOp, prim::RoiAlignGradOp>(user);
  int64_t rank = prim::rankOf(use.get());
  if (((isConvolution(user) || pools) && isFirst) || isa<prim::ConvGradFilterOp>(user) ||
      (isQuantizedStep(user) && !isQuantizedWeight(use)))
    return channelsLastOrder(rank);
  if (pools ||
      isa<func::ReturnOp, prim::IfOp, prim::WhileOp, prim::ScanOp, prim::ArgsortOp, prim::NmsOp>(
          user))
    return range(0, rank);
  return {};
}

bool accepts(OpOperand& use, const View& view) {
  if (std::optional<Ints> order = requiredOrder(use)) return isInOrder(view, *order);
  if (isa<prim::MatmulOp>(use.getOwner())) return runtime::isMatrixLayout(view);
  if (isQuantizedWeight(use)) return denseOrder(view.shape, view.strides).has_value();
  if (isa<prim::CompositeOp>(use.getOwner())) return compositeAccepts(use, view);
  return !isConvolution(use.getOwner()) || denseOrder(view.shape, view.strides);
}

bool transposesFaster(Value value, const Ints& from, const Ints& to) {
  constexpr int64_t kFewestElements = 1 << 15;
  Shape shape = prim::shapeOf(value);
  if (prim::dtypeOf(value) != DType::Float32 || numel(shape).example() < kFewestElements ||
      from.back() == to.back())
    return false;
  // The run of dimensions that ends one order, and is a run in the other too.
  auto isWide = [&](const Ints& order, const Ints& other) {
    Size extent = 1;
    auto theirs = std::find(other.rbegin(), other.rend(), order.back());
    for (auto ours = order.rbegin(); theirs != other.rend() && *ours == *theirs; ++ours, ++theirs)
      extent *= shape[*ours];
    return extent.isConstant() && extent >= runtime::Transpose::kNarrowest;
  };
  return isWide(from, to) && isWide(to, from);
}

Ints chooseOrder(Value value, const Ints& preferred,
                 llvm::function_ref<bool(const Ints&)> isPossible) {
  Shape shape = prim::shapeOf(value);
  std::vector<Ints> candidates{preferred, range(0, std::ssize(shape)),
                               channelsLastOrder(shape.size())};
  for (Operation* user : value.getUsers())
    if (auto transpose = dyn_cast<prim::TransposeOp>(user))
      candidates.push_back(transpose.getDims().vec());
  Ints best;
  int fewest = std::numeric_limits<int>::max();
  for (const Ints& order : candidates) {
    if (fewest == 0 || (isPossible && !isPossible(order))) continue;
    int copies =
        countCopies(value, {-1, prim::dtypeOf(value), shape, denseStrides(shape, order), 0});
    if (copies < fewest) {
      fewest = copies;
      best = order;
    }
  }
  return best;
}

}  // namespace lazuli::cpu
