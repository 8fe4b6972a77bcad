#include "backends/cpu/plan/kernel_builder.h"

#include <bit>

#include "ir/prim.h"

using namespace mlir;

namespace lazuli::cpu {

KernelBuilder::KernelBuilder(const Views& views, const Shape& shape) : views_(views) {
  for (Size extent : shape) kernel_.loops.push_back({extent});
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    here_.push_back(constant(0));
    here_.back().affine.strides[dim] = int(!shape[dim].same(1));
  }
}

KernelBuilder::Index KernelBuilder::advanced(Index base, const Index& index, Size weight) {
  if (weight.same(0)) return base;
  base.affine.offset += index.affine.offset * weight;
  for (auto [sum, stride] : llvm::zip(base.affine.strides, index.affine.strides))
    sum += stride * weight;
  for (auto [node, factor] : index.indirect) base.indirect.emplace_back(node, factor * weight);
  return base;
}

KernelBuilder::Index KernelBuilder::address(const View& view, const Position& position) const {
  Index sum = constant(view.offset);
  for (auto [index, stride] : llvm::zip(position, view.strides))
    sum = advanced(std::move(sum), index, stride);
  return sum;
}

int KernelBuilder::apply(Fn fn, std::vector<int> inputs) {
  DType dtype = isComparison(fn) ? DType::Bool : kernel_.nodes[inputs.back()].dtype;
  return kernel_.add({Node::Map, dtype, fn, std::move(inputs)});
}

int KernelBuilder::indirectPart(const Index& index) {
  int sum = -1;
  for (auto [node, weight] : index.indirect) {
    int term = weight.same(1) ? node : apply(Fn::Mul, {node, nodeOf(constant(weight))});
    sum = sum < 0 ? term : apply(Fn::Add, {sum, term});
  }
  return sum;
}

int KernelBuilder::nodeOf(const Index& index, DType dtype) {
  int direct = kernel_.add({.kind = Node::Index, .dtype = dtype, .at = index.affine});
  if (index.indirect.empty()) return direct;
  return apply(Fn::Add, {direct, kernel_.add({Node::Map, dtype, Fn::Cast, {indirectPart(index)}})});
}

int KernelBuilder::clamped(int node, Size extent) {
  return apply(Fn::Max,
               {apply(Fn::Min, {node, nodeOf(constant(extent - 1))}), nodeOf(constant(0))});
}

bool KernelBuilder::hasNothingToClampTo(const Shape& table) const {
  return llvm::any_of(table, [&](Size extent) {
    auto stopsKernel = [&](const Loop& loop) { return loop.extent.same(extent); };
    // Unlike a guard from `==`, this one stays in a file's plan.
    return llvm::none_of(kernel_.loops, stopsKernel) && extent < 1;
  });
}

int KernelBuilder::element(Value value, const Position& position) {
  DType dtype = prim::dtypeOf(value);
  // The second case is an element that is never used, such as one that padding hides.
  std::optional<prim::Number> splat =
      numel(prim::shapeOf(value)) == 0 ? int64_t(0) : prim::splatOf(value);
  if (splat) {
    auto bits = std::visit([](auto number) { return std::bit_cast<int64_t>(number); }, *splat);
    return kernel_.add({.kind = Node::Constant, .dtype = dtype, .bits = bits});
  }
  auto stored = views_.find(value);
  if (stored == views_.end()) return compute(value.getDefiningOp(), position);
  Index at = address(stored->second, position);
  Node load{.kind = Node::Load, .dtype = dtype, .at = at.affine, .slot = stored->second.slot};
  if (!at.indirect.empty()) load.inputs = {indirectPart(at)};
  return kernel_.add(std::move(load));
}

int KernelBuilder::compute(Operation* op, const Position& position) {
  DType dtype = prim::dtypeOf(op->getResult(0));
  if (prim::isView(op)) return element(op->getOperand(0), sourceOfView(op, position));
  if (auto size = dyn_cast<prim::SizeOp>(op)) return nodeOf(constant(size.getValue()[0]));
  if (isa<prim::IotaOp>(op)) return nodeOf(position[0], dtype);
  if (isa<prim::PadOp>(op)) return padded(op, position);
  if (auto gather = dyn_cast<prim::GatherOp>(op)) {
    const Shape table = prim::shapeOf(gather.getInput());
    if (hasNothingToClampTo(table)) return kernel_.add({.kind = Node::Constant, .dtype = dtype});
    return element(gather.getInput(),
                   indexed(table, gather.getIndices(), gather.getFollows(), position));
  }
  Node node{Node::Map, dtype, cast<prim::MapOp>(op).getFunction()};
  for (Value operand : op->getOperands()) node.inputs.push_back(element(operand, position));
  return kernel_.add(std::move(node));
}

KernelBuilder::Position KernelBuilder::sourceOfView(Operation* op, const Position& position) const {
  // A view is linear, so its effect on one dimension is its effect on a stride of 1 there.
  Shape shape = prim::shapeOf(op->getOperand(0));
  Position source(shape.size(), constant(0));
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    View unit{.shape = shape, .strides = Shape(shape.size())};
    unit.strides[dim] = 1;
    if (!shape[dim].same(1)) source[dim] = address(applyView(op, unit).value(), position);
  }
  return source;
}

int KernelBuilder::padded(Operation* op, Position position) {
  auto pad = cast<prim::PadOp>(op);
  int inside = -1;
  for (auto [index, low, extent, whole] :
       llvm::zip(position, pad.getLow(), prim::shapeOf(pad.getInput()), prim::shapeOf(pad))) {
    if (extent.same(whole)) continue;
    index = advanced(index, constant(low), -1);
    int wanted = nodeOf(index), safe = clamped(wanted, extent), hit = apply(Fn::Eq, {wanted, safe});
    inside = inside < 0 ? hit : apply(Fn::And, {inside, hit});
    // As a correction, so that the strides still show how the load walks through memory.
    index.indirect.emplace_back(apply(Fn::Sub, {safe, wanted}), 1);
  }
  int fill = element(pad.getFill(), {});
  if (hasNothingToClampTo(prim::shapeOf(pad.getInput()))) return fill;
  int value = element(pad.getInput(), position);
  return inside < 0 ? value : apply(Fn::Select, {inside, value, fill});
}

KernelBuilder::Position KernelBuilder::indexed(const Shape& table, ValueRange indices,
                                               ArrayRef<int64_t> follows,
                                               const Position& position) {
  Position result;
  auto next = indices.begin();
  for (auto [dim, extent] : llvm::zip(follows, table)) {
    result.push_back(dim >= 0 ? position[dim] : constant(0));
    if (dim < 0)
      result.back().indirect.emplace_back(clamped(element(*next++, position), extent), 1);
  }
  return result;
}

Ints KernelBuilder::naturalOrder() const {
  Shape shape;
  for (const Loop& loop : kernel_.loops) shape.push_back(loop.extent);
  std::vector<Shape> walks;
  for (const Node& node : kernel_.nodes)
    if (node.kind == Node::Load) walks.push_back(node.at.strides);
  auto reach = [&](const Shape& strides) {
    double elements = 1;
    for (auto [extent, stride] : llvm::zip(shape, strides))
      if (!stride.same(0)) elements *= double(extent.example());
    return elements;
  };
  std::ranges::stable_sort(walks, std::greater(), reach);
  return commonOrder(shape, walks);
}

Kernel KernelBuilder::store(int node, const View& view, const Position& position, const Ints& order,
                            std::optional<Fn> combine) && {
  Index at = address(view, position);
  kernel_.stores.push_back({view.slot, at.affine, node, indirectPart(at), combine});
  kernel_.reorderLoops(order);
  return std::move(kernel_);
}

}  // namespace lazuli::cpu
