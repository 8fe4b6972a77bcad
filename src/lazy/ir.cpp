#include "lazy/ir.h"

namespace lazuli::lazy {
namespace {

ltc::OpKind dataKind() {
  static const ltc::OpKind kind = ltc::OpKind::Get("lazy_tensors::device_data");
  return kind;
}

}  // namespace

void DeviceData::lease() {
  const auto& own = PendingWork::current().lease;
  std::erase_if(leases, [&](const auto& each) { return each.expired() || each.lock() == own; });
  leases.emplace_back(own);
}

bool DeviceData::isLeasedToOthers() const {
  return std::ranges::any_of(leases, [](const auto& each) {
    return !each.expired() && each.lock() != PendingWork::current().lease;
  });
}

DataNode::DataNode(std::shared_ptr<DeviceData> data, ltc::Shape shape)
    : Node(dataKind(), std::move(shape)), data(std::move(data)) {}

OpNode::OpNode(TypedOpPtr typed, ltc::OpList operands)
    : Node(typed->kind, typed->shapes.size()), typed(std::move(typed)), sequence(created++) {
  ++work->ops;
  operands_.reserve(operands.size());
  operands_as_outputs_.reserve(operands.size());
  for (const Value& operand : operands) {
    AddOperand(operand.node, operand.index);
    if (const DataNode* input = asData(operand.node.get())) input->data->lease();
  }
}

OpNode::~OpNode() {
  --work->ops;
  // Without recursion, so that a long chain cannot overflow the stack.
  std::vector<ltc::NodePtr> dying = std::move(operands_);
  while (!dying.empty()) {
    ltc::NodePtr node = std::move(dying.back());
    dying.pop_back();
    if (node.use_count() == 1 && !asData(node.get()))
      std::ranges::move(std::exchange(static_cast<OpNode&>(*node).operands_, {}),
                        std::back_inserter(dying));
  }
}

const DataNode* asData(const ltc::Node* node) {
  return node && node->op() == dataKind() ? static_cast<const DataNode*>(node) : nullptr;
}

Value dataValue(BufferPtr buffer, const GraphCache* maker, const ltc::Shape& shape, bool fresh) {
  auto data = std::make_shared<DeviceData>(std::move(buffer), maker, shape, fresh);
  return {std::make_shared<DataNode>(std::move(data), shape)};
}

ops::Tensor typeOf(const ltc::Shape& shape) {
  std::optional<DType> dtype = torchDTypeFromCode(int64_t(shape.scalar_type()));
  require(dtype.has_value(), "the dtype {} is not supported", c10::toString(shape.scalar_type()));
  return {shapeOf(shape.sizes()), *dtype};
}

Value apply(std::string_view op, ltc::OpList tensors, const ops::Operand::List& rest) {
  ArgumentKey key;
  for (const Value& tensor : tensors)
    key.addTensor(tensor.shape().scalar_type(), tensor.shape().sizes(), {});
  for (const ops::Operand& argument : rest) key.addNumbers(argument);
  auto spellOut = [&] {
    ops::Operand::List arguments;
    for (const Value& tensor : tensors) arguments.emplace_back(typeOf(tensor.shape()));
    arguments.insert(arguments.end(), rest.begin(), rest.end());
    return arguments;
  };
  return {std::make_shared<OpNode>(typedOp(*ops::findOp(op), key, spellOut), tensors)};
}

Value full(const Shape& shape, const ops::Operand& number, at::ScalarType dtype) {
  return apply("aten::full", {}, {ops::sizes(shape), number, ops::Tensor(int(dtype)), {}, {}, {}});
}

}  // namespace lazuli::lazy
