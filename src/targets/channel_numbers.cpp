#include "targets/channel_numbers.h"

#include "ir/prim.h"
#include "targets/weights.h"

using namespace mlir;

namespace lazuli::targets {
namespace {

std::optional<std::vector<double>> elementsOf(const Weight& weight) {
  auto read = [&]<typename T>(T) {
    std::span all(reinterpret_cast<const T*>(weight.data.get()), weight.bytes() / sizeof(T));
    return std::vector<double>(all.begin(), all.end());
  };
  switch (weight.dtype) {
    case DType::Float32: return read(float());
    case DType::Int8: return read(int8_t());
    default: return {};
  }
}

/// The one dimension that has more than one element, counted from the end.
std::optional<int64_t> dimsAfterChannels(const Shape& shape) {
  auto channels = llvm::find_if(shape, [&](Size extent) { return extent.same(numel(shape)); });
  return channels == shape.end() ? std::nullopt : std::optional(shape.end() - channels - 1);
}

}  // namespace

std::optional<ChannelNumbers> ChannelNumbers::of(Value value) {
  if (std::optional<prim::Number> number = prim::splatOf(value))
    return std::visit([](auto known) { return ChannelNumbers(double(known)); }, *number);
  Operation* op = value.getDefiningOp();
  auto map = dyn_cast_or_null<prim::MapOp>(op);
  if (isa_and_nonnull<prim::BroadcastOp>(op) ||
      (map && map.getFunction() == Fn::Cast && prim::dtypeOf(map) == DType::Float32))
    return of(op->getOperand(0));
  if (map && map.getFunction() == Fn::Mul && prim::dtypeOf(map) == DType::Float32) {
    std::optional<ChannelNumbers> left = of(op->getOperand(0)),
                                  right = left ? of(op->getOperand(1)) : left;
    return right ? left->times(*right) : right;
  }
  std::optional<ChannelNumbers> found;
  const std::optional<int64_t> dimsAfter = dimsAfterChannels(prim::shapeOf(value));
  if (isa_and_nonnull<prim::ReshapeOp, prim::TransposeOp>(op))
    found = of(op->getOperand(0));
  else if (ElementsAttr elements = carriedBy(value);
           elements && (dimsAfter || prim::rankOf(value) == 0))
    if (auto values = elementsOf(readWeight(elements))) found.emplace().values = std::move(*values);
  if (!found || found->isSingle()) return found;
  if (!dimsAfter) return {};
  found->dimsAfter = *dimsAfter;
  return found;
}

std::optional<ChannelNumbers> ChannelNumbers::combined(const ChannelNumbers& other,
                                                       double (*combine)(double, double)) const {
  if (!isSingle() && !other.isSingle() && dimsAfter != other.dimsAfter) return {};
  ChannelNumbers result = isSingle() ? other : *this;
  for (auto [channel, value] : llvm::enumerate(result.values))
    value = combine((*this)[channel], other[channel]);
  return result;
}

std::optional<ChannelNumbers> ChannelNumbers::plus(const ChannelNumbers& other) const {
  return combined(other, [](double a, double b) { return a + b; });
}

std::optional<ChannelNumbers> ChannelNumbers::times(const ChannelNumbers& other) const {
  return combined(other, [](double a, double b) { return a * b; });
}

}  // namespace lazuli::targets
