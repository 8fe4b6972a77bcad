#include "cpu/views.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "ir/prim.h"
#include "runtime/steps.h"

using namespace mlir;

namespace lazuli::cpu {
namespace {

bool isConvolution(Operation* op) {
  return isa<prim::ConvOp, prim::ConvGradInputOp, prim::ConvGradFilterOp>(op);
}

bool isInOrder(const View& view, const Ints& order) {
  return equivalentStrides(view.shape, view.strides, denseStrides(view.shape, order));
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

std::optional<View> applyView(Operation* op, const View& input) {
  View view = input;
  view.shape = prim::shapeOf(op->getResult(0));
  if (isa<prim::ReshapeOp>(op)) {
    std::optional<Shape> strides = reshapeStrides(input.shape, input.strides, view.shape);
    if (!strides) return {};
    view.strides = *strides;
  } else if (isa<prim::BroadcastOp>(op)) {
    for (auto [extent, stride] : llvm::zip(input.shape, view.strides))
      if (extent.same(1)) stride = 0;
    view.strides.insert(view.strides.begin(), view.shape.size() - input.shape.size(), 0);
  } else if (auto transpose = dyn_cast<prim::TransposeOp>(op)) {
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

bool joinsDimensions(Operation* op) {
  if (!isa<prim::ReshapeOp>(op)) return false;
  Shape from = prim::shapeOf(op->getOperand(0));
  return numel(from) != 0 &&
         llvm::any_of(reshapeGroups(from, prim::shapeOf(op->getResult(0))),
                      [](const ReshapeGroup& group) { return group.from.size() > 1; });
}

bool needsMemory(OpOperand& use) {
  Operation* user = use.getOwner();
  return isConvolution(user) || isa<prim::MatmulOp, prim::CheckOp, func::ReturnOp>(user) ||
         joinsDimensions(user);
}

bool accepts(OpOperand& use, const View& view) {
  Operation* user = use.getOwner();
  if (isa<prim::MatmulOp>(user)) return runtime::isMatrixLayout(view);
  if (isa<func::ReturnOp>(user)) return isInOrder(view, range(0, std::ssize(view.shape)));
  if (!isConvolution(user)) return true;
  bool isFilter = use.getOperandNumber() == 1 && !isa<prim::ConvGradFilterOp>(user);
  return isFilter ? denseOrder(view.shape, view.strides).has_value()
                  : isInOrder(view, channelsLastOrder(view.shape.size()));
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
