#include "lazy/ir.h"

#include <bit>

#include "ops/builder/check_count.h"
#include "support/lru_cache.h"

namespace lazuli::lazy {
namespace {

constexpr size_t kInferencesKept = 4096;

ltc::OpKind kindOf(const ops::OpDefinition& op) {
  static auto& kinds = *new std::unordered_map<const ops::OpDefinition*, ltc::OpKind>;
  auto [entry, added] = kinds.try_emplace(&op);
  if (added) entry->second = ltc::OpKind::Get(op.name.substr(0, op.name.find('.')));
  return entry->second;
}

/// What an op's definition says of its results.
struct Inference {
  std::vector<ltc::Shape> shapes;
  std::vector<std::optional<Shape>> strides;  ///< Empty for a result that is None.
  bool hasCheck = false;
};

Inference infer(const TracedOp& call) {
  Inference inference;
  int64_t checksBefore = ops::checksMade();
  for (const ops::Operand& result : (*call.op)(call.arguments)) {
    const ops::Tensor* tensor = result.tensor();
    inference.strides.push_back(tensor ? std::optional(tensor->strides()) : std::nullopt);
    if (tensor)
      inference.shapes.emplace_back(at::ScalarType(tensor->dtype), evaluate(tensor->shape, {}));
  }
  inference.hasCheck = ops::checksMade() != checksBefore;
  return inference;
}

/// Running a definition is much of the cost of tracing, and steps repeat themselves.
const Inference& inferOnce(const TracedOp& call) {
  static auto& known = *new LruCache<Hash, Inference>(kInferencesKept);
  Hash key = call.structure;
  for (const ops::Operand& argument : call.arguments) {
    forEachTensor(argument, [&](const ops::Tensor& tensor) {
      key.add(uint64_t(tensor.dtype)).add(tensor.weak);
      for (const Shape* sizes : {&tensor.shape, &tensor.layout.strides}) {
        key.add(sizes->size());
        for (Size size : *sizes) key.add(size.example());
      }
    });
  }
  for (const Variable& variable : call.variables) {
    const auto* real = std::get_if<double>(&variable.value);
    key.add(real ? std::bit_cast<int64_t>(*real) : std::get<Size>(variable.value).example());
  }
  const Inference* found = known.find(key);
  return found ? *found : known.insert(key, infer(call));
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

static ltc::OpKind dataKind() {
  static const ltc::OpKind kind = ltc::OpKind::Get("lazy_tensors::device_data");
  return kind;
}

DataNode::DataNode(std::shared_ptr<DeviceData> data, ltc::Shape shape)
    : Node(dataKind(), std::move(shape)), data(std::move(data)) {}

OpNode::OpNode(TracedOp call, ltc::OpList operands, std::vector<ltc::Shape> shapes)
    : Node(kindOf(*call.op), operands, std::move(shapes), shapes.size()),
      call(std::move(call)),
      sequence(created++) {
  ++work->ops;
  for (const Value& operand : operands)
    if (const DataNode* input = asData(operand.node.get())) input->data->lease();
}

OpNode::~OpNode() {
  --work->ops;
  // Without recursion, so that a long chain cannot overflow the stack.
  std::vector<ltc::NodePtr> dying = std::move(operands_);
  while (!dying.empty()) {
    ltc::NodePtr node = std::move(dying.back());
    dying.pop_back();
    if (auto* op = node.use_count() == 1 ? dynamic_cast<OpNode*>(node.get()) : nullptr)
      std::ranges::move(std::exchange(op->operands_, {}), std::back_inserter(dying));
  }
}

Value dataValue(BufferPtr buffer, const GraphCache* maker, const ltc::Shape& shape, bool fresh) {
  auto data = std::make_shared<DeviceData>(std::move(buffer), maker, shape, fresh);
  return {std::make_shared<DataNode>(std::move(data), shape)};
}

ops::Tensor typeOf(const ltc::Shape& shape) {
  std::optional<DType> dtype = dtypeFromCode(int64_t(shape.scalar_type()));
  require(dtype.has_value(), "the dtype {} is not supported", c10::toString(shape.scalar_type()));
  return {shapeOf(shape.sizes()), *dtype};
}

Origin& currentOrigin() {
  thread_local Origin origin;
  return origin;
}

std::vector<Result> record(const ops::OpDefinition& op, ops::Operand::List arguments,
                           ltc::OpList operands) {
  const Origin& origin = currentOrigin();
  TracedOp call(op, std::move(arguments), origin.site, origin.scalarsVary);
  const Inference& inference = inferOnce(call);
  auto node = std::make_shared<OpNode>(std::move(call), operands, inference.shapes);
  node->hasCheck = inference.hasCheck;
  std::vector<Result> results;
  for (size_t output = 0; const std::optional<Shape>& strides : inference.strides)
    results.push_back(strides ? Result{{ltc::NodePtr(node), output++}, *strides} : Result());
  return results;
}

Value apply(std::string_view op, ltc::OpList tensors, const ops::Operand::List& rest) {
  ops::Operand::List arguments;
  for (const Value& tensor : tensors) arguments.emplace_back(typeOf(tensor.shape()));
  arguments.insert(arguments.end(), rest.begin(), rest.end());
  return record(*ops::findOp(op), std::move(arguments), tensors)[0].value;
}

Value full(const Shape& shape, const ops::Number& number, at::ScalarType dtype) {
  return apply("aten::full", {},
               {ops::sizes(shape), ops::Tensor(number), ops::Tensor(int(dtype)), {}, {}, {}});
}

}  // namespace lazuli::lazy
