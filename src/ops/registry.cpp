#include "ops/registry.h"

#include <ranges>

#include "ops/builder/arithmetic.h"
#include "ops/builder/complex.h"
#include "ops/builder/layout.h"

namespace lazuli::ops {
namespace {

auto& table() {
  static auto& ops = *new std::map<std::string, OpDefinition, std::less<>>;
  return ops;
}

std::vector<Tensor*> tensorArguments(const OpDefinition& op, Operand::List& arguments) {
  std::vector<Tensor*> tensors;
  for (size_t i = 0; i < arguments.size(); ++i)
    if (op.parameters[i].kind == Parameter::Tensor)
      forEachTensor(arguments[i], [&](Tensor& tensor) { tensors.push_back(&tensor); });
  require(!tensors.empty(), "needs a tensor");
  return tensors;
}

void joinComplexNumber(const Parameter& parameter, Operand& argument) {
  const Operand::List* parts = argument.list();
  if (!parts || parameter.isList || !parameter.takesRunTimeNumber()) return;
  auto isReal = [](const Operand& part) {
    return part.tensor() && part.tensor()->weak && isFloat(part.tensor()->dtype);
  };
  require(parts->size() == 2 && std::ranges::all_of(*parts, isReal),
          "expected a tensor or a number");
  auto part = [&](int i) { return (*parts)[i].tensor()->to(DType::Float64); };
  Tensor number = complexOf(part(0), part(1));
  number.weak = true;
  argument = number;
}

bool involvesComplex(const Parameter& parameter, const Operand& argument) {
  bool found = false;
  forEachTensor(argument, [&](const Tensor& tensor) {
    std::optional<DType> dtype = tensor.dtype;
    if (parameter.kind == Parameter::DType)
      dtype = torchDTypeFromCode(int64_t(std::clamp(tensor.constant().value_or(-1), -1.0, 99.0)));
    found = found || (dtype && isComplex(*dtype));
  });
  return found;
}

/// A cast that keeps eager's strides, which the body may consult.
void convert(Tensor& tensor, DType dtype) {
  if (tensor.dtype == dtype && !tensor.weak) return;
  Shape strides = tensor.layout.strides;
  tensor = tensor.to(dtype);
  tensor.layout = {strides};
}

Operand::List buildFloating(const OpDefinition& op, Operand::List& arguments) {
  std::vector<Tensor*> tensors = tensorArguments(op, arguments);
  DType dtype = tensors[0]->dtype;
  require(op.style == Style::Numeric || op.style == Style::Contracting || isInexact(dtype),
          "is not defined for {}", dtype);
  bool isMixed = false;
  for (Tensor* tensor : tensors) {
    if (!isInexact(tensor->dtype)) continue;
    require(tensor->dtype == dtype ||
                (op.style == Style::Normalizing && tensor->dtype == widened(dtype)),
            "the dtypes {} and {} differ", dtype, tensor->dtype);
    isMixed |= tensor->dtype != dtype;
    convert(*tensor, op.style == Style::Contracting ? dtype : widened(dtype));
  }
  Operand::List results = op.body(arguments);
  for (Operand& result : std::span(results).first(isMixed ? 1 : results.size()))
    if (Tensor* tensor = result.tensor(); tensor && tensor->dtype == widened(dtype))
      convert(*tensor, dtype);
  return results;
}

Operand::List buildPointwise(const OpDefinition& op, Operand::List& arguments) {
  std::vector<Tensor*> tensors = tensorArguments(op, arguments);
  Tensors originals;
  for (Tensor* tensor : tensors) originals.push_back(*tensor);
  DType dtype = resultType(originals);
  if (op.style == Style::PointwiseFloat && !isInexact(dtype)) dtype = DType::Float32;
  for (Tensor* tensor : tensors) *tensor = tensor->to(widened(dtype));
  Tensor result = *op.body(arguments).at(0).tensor();
  if (isFloat(result.dtype)) result = result.to(partType(dtype));
  return {likeOperands(std::move(result), originals)};
}

}  // namespace

Operand::List OpDefinition::operator()(Operand::List arguments) const {
  require(arguments.size() == parameters.size(), "takes {} operands, not {}", parameters.size(),
          arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    joinComplexNumber(parameters[i], arguments[i]);
    require(!involvesComplex(parameters[i], arguments[i]) || takesComplex(name),
            "is not defined for complex numbers");
  }
  switch (style) {
    case Style::Plain:
    case Style::Implicit: return body(arguments);
    case Style::Floating:
    case Style::Normalizing:
    case Style::Numeric:
    case Style::Contracting: return buildFloating(*this, arguments);
    default: return buildPointwise(*this, arguments);
  }
}

const std::map<std::string, OpDefinition, std::less<>>& opTable() { return table(); }

const OpDefinition* findOp(std::string_view name) {
  auto found = table().find(name);
  return found == table().end() ? nullptr : &found->second;
}

const OpDefinition* findRecordedOp(std::string_view name) {
  const OpDefinition* op = findOp(name);
  return op && op->style != Style::Implicit ? op : nullptr;
}

bool registerOp(std::string_view names, const OpDefinition& definition) {
  for (auto word : std::views::split(names, ' ')) {
    std::string name(word.begin(), word.end());
    (table()[name] = definition).name = name;
  }
  return true;
}

}  // namespace lazuli::ops
