// The one kernel behind every op that has a definition.

#include <ATen/MemoryOverlap.h>

#include <set>

#include "lazy/functionalize.h"
#include "lazy/kernels.h"
#include "lazy/recorder.h"
#include "lazy/recovery.h"
#include "lazy/schemas.h"
#include "lazy/transfer.h"

namespace lazuli::lazy {
namespace {

using ops::Operand;

bool isWrappedNumber(const at::Tensor& tensor) {
  return tensor.unsafeGetTensorImpl()->is_wrapped_number();
}

at::Scalar wrappedNumber(const at::Tensor& number) {
  const void* data = number.const_data_ptr();
  switch (number.scalar_type()) {
    case at::kDouble: return *static_cast<const double*>(data);
    case at::kLong: return *static_cast<const int64_t*>(data);
    case at::kComplexDouble: return *static_cast<const c10::complex<double>*>(data);
    case at::kBool: return *static_cast<const bool*>(data);
    default: fail("a number of type {} is not supported", c10::toString(number.scalar_type()));
  }
}

/// Null if the argument is a number, or no tensor at all.
const at::Tensor* tensorIn(const c10::IValue& value) {
  const at::Tensor* tensor = value.isTensor() ? &value.toTensor() : nullptr;
  return tensor && tensor->defined() && !isWrappedNumber(*tensor) ? tensor : nullptr;
}

Operand numberIn(const c10::IValue& value) {
  if (value.isScalar()) return numberOf(value.toScalar());
  if (!value.isTensor() || !value.toTensor().defined()) return {};
  return numberOf(wrappedNumber(value.toTensor()));
}

Operand operandOf(const c10::IValue& value) {
  if (const at::Tensor* tensor = tensorIn(value)) {
    ops::Tensor type = typeOf({tensor->scalar_type(), tensor->sizes()});
    if (!tensor->is_contiguous() || tensor->dim() > 3)
      type.layout.strides = shapeOf(tensor->strides());
    return type;
  }
  if (value.isString()) return Operand(value.toStringRef());
  if (!value.isList()) return numberIn(value);
  Operand::List list;
  for (const c10::IValue& element : value.toListRef()) list.push_back(operandOf(element));
  return Operand(std::move(list));
}

/// The inputs of a call: a key that stands for all that `operandOf` gives, and the tensors.
struct Inputs {
  void add(const c10::IValue& value) {
    if (const at::Tensor* tensor = tensorIn(value)) {
      key.addTensor(tensor->scalar_type(), tensor->sizes(), tensor->strides());
      tensors.push_back(tensor);
    } else if (value.isString()) {
      key.addText(value.toStringRef());
    } else if (value.isList()) {
      key.addList(value.toListRef().size());
      for (const c10::IValue& element : value.toListRef()) add(element);
    } else {
      key.addNumbers(numberIn(value));
    }
  }

  ArgumentKey key;
  c10::SmallVector<const at::Tensor*, 4> tensors;
};

void addLazyTensors(const c10::IValue& value, c10::SmallVectorImpl<at::Tensor>& tensors) {
  if (value.isTensor() && value.toTensor().is_lazy()) tensors.push_back(value.toTensor());
  if (value.isList())
    for (const c10::IValue& element : value.toListRef()) addLazyTensors(element, tensors);
}

/// As on a GPU, a CPU tensor may take part if it is a single number or an index.
at::Tensor onDevice(const at::Tensor& tensor, bool isIndex, const OperatorHandle& op) {
  if (tensor.is_lazy())
    require(tensor.device() == currentDevice(), "its result is on another device");
  if (tensor.is_lazy() || (tensor.is_cpu() && isWrappedNumber(tensor))) return tensor;
  TORCH_CHECK(tensor.is_cpu() && (tensor.dim() == 0 || isIndex), op.schema().name(),
              ": expected all tensors to be on the same device, but found ", currentDevice(),
              " and ", tensor.device());
  return uploadCopy(tensor);
}

bool isAllOnDevice(const c10::IValue& value) {
  if (value.isList()) return std::ranges::all_of(value.toListRef(), isAllOnDevice);
  return !value.isTensor() || !value.toTensor().defined() ||
         value.toTensor().device() == currentDevice();
}

std::shared_ptr<OpNode> addNode(const ops::OpDefinition& op, c10::ArrayRef<c10::IValue> arguments) {
  Inputs inputs;
  for (const c10::IValue& argument : arguments) inputs.add(argument);
  TypedOpPtr typed = typedOp(op, inputs.key, [&] {
    Operand::List operands;
    for (const c10::IValue& argument : arguments) operands.push_back(operandOf(argument));
    return operands;
  });
  c10::SmallVector<Value, 4> values;
  for (const at::Tensor* tensor : inputs.tensors) values.push_back(read(*tensor));
  return std::make_shared<OpNode>(std::move(typed), values);
}

bool hasFloatOperand(const OpNode& node) {
  return std::ranges::any_of(node.operands(), [](const ltc::Output& operand) {
    return isInexact(DType(operand.shape().scalar_type()));
  });
}

/// Whether eager converts the op's result to the dtype of its destination.
bool castsResult(const OperatorHandle& op, const ops::OpDefinition& definition) {
  static const std::set<std::string_view> kStrict{
      "abs",        "ceil", "conj_physical", "floor", "frac", "frexp",    "heaviside", "lerp",
      "nan_to_num", "neg",  "round",         "sgn",   "sign", "softplus", "trunc"};
  static const std::set<std::string_view> kLenient{
      "_chunk_cat", "_fft_c2r", "addr", "cat", "floor_divide", "logsumexp", "stack", "std", "var"};
  std::string_view name = definition.name;
  name.remove_prefix(name.find("::") + 2);
  name = name.substr(0, name.find('.'));
  const bool isPointwise =
      op.hasTag(at::Tag::pointwise) || definition.style >= ops::Style::Pointwise;
  return kLenient.contains(name) || (isPointwise && !kStrict.contains(name));
}

void noteRecorded(const std::shared_ptr<OpNode>& node, c10::ArrayRef<at::Tensor> outputs) {
  const TypedOp& typed = *node->typed;
  if (typed.shapes.empty()) return;
  if (Recorder* recorder = Recorder::current()) {
    recorder->noteCall(typed.call);
    for (const at::Tensor& output : outputs)
      if (output.defined()) recorder->noteUse(output);
  }
  if (typed.hasCheck) PendingWork::current().checks.push_back({node, currentOrdinal});
}

}  // namespace

std::vector<at::Tensor> recordText(const std::string& name, const std::string& text,
                                   const std::vector<at::Tensor>& tensors, c10::Device device) {
  OnDevice placed(device);
  beginOp();
  auto lock = graphLock();
  claimForTracing(tensors);
  std::shared_ptr<OpNode> node = addNode(textCall(), {text, tensors});
  std::vector<at::Tensor> outputs;
  for (const ltc::Shape& shape : node->shapes()) {
    size_t number = outputs.size();
    outputs.push_back(
        emptyTensor(shape.sizes(), node->typed->strides[number].value(), shape.scalar_type()));
    write(outputs.back(), Value(ltc::NodePtr(node), number));
  }
  noteRecorded(node, outputs);
  lock.unlock();
  countCompiled("lazy" + name.substr(name.find("::")));
  return outputs;
}

Operand numberOf(const at::Scalar& scalar) {
  if (scalar.isComplex()) {
    c10::complex<double> number = scalar.toComplexDouble();
    return Operand(Operand::List{ops::Tensor(number.real()), ops::Tensor(number.imag())});
  }
  if (scalar.type() == at::kUInt64) fail("the number {} is not supported", c10::str(scalar));
  if (scalar.isBoolean()) return ops::Tensor(scalar.toBool());
  return scalar.isFloatingPoint() ? ops::Tensor(scalar.toDouble()) : ops::Tensor(scalar.toLong());
}

RecordedOp::RecordedOp(const OperatorHandle& op, const ops::OpDefinition& definition, bool inPlace)
    : definition_(definition),
      inPlace_(inPlace),
      casts_(castsResult(op, definition)),
      counter_(compiledCounter(op)) {
  // A form that writes has the inputs of the functional one.
  mismatch_ = mismatchOf(definition, findSchema(definition.name).value().schema());
  const auto& arguments = op.schema().arguments();
  for (size_t i = 0; i < arguments.size(); ++i)
    (arguments[i].is_out() ? destinations_ : inputs_).push_back(i);
  if (inPlace) destinations_ = {0};
  takesMasks_ = arguments.size() > 1 && *arguments[1].type() == *c10::ListType::ofOptionalTensors();
}

void RecordedOp::operator()(const OperatorHandle& op, Stack* stack) const {
  if (std::optional<std::string> refusal = tryToRecord(op, stack)) fallBack(op, stack, *refusal);
}

std::optional<std::string> RecordedOp::tryToRecord(const OperatorHandle& op, Stack* stack) const {
  if (!mismatch_.empty()) return mismatch_;
  OnDevice placed(op, *stack);
  if (takesMasks_) replaceMasks(op, *stack);
  beginOp();
  try {
    record(op, stack);
  } catch (const Error& refusal) {
    return refusal.what();
  }
  countCompiled(counter_);
  return {};
}

void RecordedOp::record(const OperatorHandle& op, Stack* stack) const {
  size_t argumentCount = op.schema().arguments().size();
  c10::ArrayRef<c10::IValue> given = torch::jit::last(*stack, argumentCount);
  c10::SmallVector<c10::IValue, 8> inputs;
  for (size_t i : inputs_) {
    auto place = [&](const at::Tensor& tensor) {
      return onDevice(tensor, given[i].isOptionalTensorList(), op);
    };
    inputs.push_back(isAllOnDevice(given[i]) ? given[i] : mapTensors(given[i], place));
  }
  // A key takes the generator's place, or comes last if the schema has none.
  inputs.resize(definition_.parameters.size());
  bool namesDtype = false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (definition_.parameters[i].kind == ops::Parameter::Key && !inputs[i].isInt())
      inputs[i] = drawKey(inputs[i].toOptional<at::Generator>());
    if (definition_.parameters[i].kind != ops::Parameter::DType) continue;
    if (inputs[i].isNone() && !destinations_.empty() &&
        definition_.name != "aten::linalg_vector_norm")
      inputs[i] = given[destinations_[0]].toTensor().scalar_type();
    namesDtype |= !inputs[i].isNone();
  }

  auto lock = graphLock();
  require(!engine()->declines(definition_.name), "the backend declines it");
  c10::SmallVector<at::Tensor, 4> used;
  for (const c10::IValue& argument : given) addLazyTensors(argument, used);
  claimForTracing(used);
  std::shared_ptr<OpNode> node = addNode(definition_, inputs);
  const TypedOp& typed = *node->typed;
  c10::SmallVector<Value, 3> results;  // null for one that is None
  for (size_t output = 0; const std::optional<Ints>& strides : typed.strides)
    results.push_back(strides ? Value(ltc::NodePtr(node), output++) : Value());
  require(results.size() >= op.schema().returns().size(),
          "its definition gives fewer results than this PyTorch takes");
  if (c10::get_default_dtype_as_scalartype() != at::kFloat && !hasFloatOperand(*node) &&
      !namesDtype)
    require(!results[0] || partType(DType(results[0].shape().scalar_type())) != DType::Float32,
            "the default dtype is not float32");

  c10::SmallVector<at::Tensor, 3> outputs;
  for (size_t i = 0; i < destinations_.size(); ++i) {
    const at::Tensor& destination = outputs.emplace_back(given[destinations_[i]].toTensor());
    require(destination.is_lazy() && results[i], "its destination is not on the lazy device");
    const ltc::Shape& shape = results[i].shape();
    require(shape.scalar_type() == destination.scalar_type() ||
                ((casts_ || shape.scalar_type() == at::kBool) &&
                 c10::canCast(shape.scalar_type(), destination.scalar_type())),
            "its result does not have the dtype of its destination");
    auto isDestination = [&](const at::Tensor& input) { return input.is_same(destination); };
    require(shape.sizes() == destination.sizes() ||
                (!inPlace_ && !definition_.name.starts_with("aten::normal.") &&
                 std::ranges::count_if(used, isDestination) == 1),
            "its result does not have the shape of its destination");
    require(at::has_internal_overlap(destination) != at::MemOverlap::Yes,
            "its destination overlaps itself");
    for (const c10::IValue& input : inputs)
      require(!input.isTensor() || !input.toTensor().defined() ||
                  at::get_overlap_status(destination, input.toTensor()) !=
                      at::MemOverlapStatus::Partial,
              "its destination overlaps an input");
    results[i] = convert(results[i], destination.scalar_type());
  }
  bool hasResized = false;
  for (size_t i = 0; i < results.size(); ++i) {
    const Value& value = results[i];
    if (i == outputs.size())
      outputs.push_back(value ? emptyTensor(value.shape().sizes(), typed.strides[i].value(),
                                            value.shape().scalar_type())
                              : at::Tensor());
    if (!value) continue;
    if (outputs[i].sizes() != value.shape().sizes()) {
      if (outputs[i].numel() > 0) hasResized = true;
      outputs[i].resize_(value.shape().sizes());
      claimForTracing(outputs[i]);
    }
    write(outputs[i], value);
  }
  // Not sooner: an op that is refused falls back, and PyTorch then makes the check.
  noteRecorded(node, outputs);
  lock.unlock();
  if (hasResized)
    TORCH_WARN(
        "An output with one or more elements was resized. PyTorch will stop doing that; call "
        "resize_(0) first.");
  torch::jit::drop(*stack, argumentCount);
  for (size_t i = 0; i < op.schema().returns().size(); ++i)
    stack->emplace_back(std::move(outputs[i]));
}

}  // namespace lazuli::lazy
