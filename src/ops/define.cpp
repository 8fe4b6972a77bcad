#include "ops/define.h"

namespace lazuli::ops {

void requireFloats(std::initializer_list<optional<Tensor>> tensors) {
  for (const optional<Tensor>& tensor : tensors)
    if (tensor) require(isFloat(tensor->dtype), "takes no {}", tensor->dtype);
}

Results masked(const std::vector<bool>& wanted, Results gradients) {
  require(wanted.size() == gradients.operands.size(), "the mask needs {} flags",
          gradients.operands.size());
  for (size_t i = 0; i < wanted.size(); ++i)
    if (!wanted[i]) gradients.operands[i] = {};
  return gradients;
}

Results call(std::string_view name, Operand::List arguments) {
  Results results{};
  results.operands = (*findOp(name))(std::move(arguments));
  return results;
}

Results listOf(const Tensors& tensors) {
  return {Operand(Operand::List(tensors.begin(), tensors.end()))};
}

Operand sizes(const Shape& shape) {
  Operand::List list;
  for (Size size : shape) list.emplace_back(Tensor(size));
  return Operand(std::move(list));
}

Tensor Reader<Tensor>::read(const Operand& operand) {
  require(operand.tensor(), "expected a tensor or a number");
  return *operand.tensor();
}

Scalar Reader<Scalar>::read(const Operand& operand) {
  require(operand.tensor() && operand.tensor()->rank() == 0, "expected a number");
  return {*operand.tensor()};
}

Key Reader<Key>::read(const Operand& operand) {
  require(operand.tensor() && operand.tensor()->dtype == DType::Int64, "expected a random key");
  return {Reader<Scalar>::read(operand).to(DType::Int64)};
}

Number Reader<Number>::read(const Operand& operand) {
  if (const Tensor* count = operand.tensor();
      count && !count->number && count->weak && count->dtype == DType::Int64)
    return dataSize(*count, /*mayBeNegative=*/true);
  require(operand.tensor() && operand.tensor()->number,
          "expected a number that is known when compiling");
  return *operand.tensor()->number;
}

Size Reader<Size>::read(const Operand& operand) {
  Number number = Reader<Number>::read(operand);
  require(std::holds_alternative<Size>(number), "expected an integer");
  return std::get<Size>(number);
}

int64_t Reader<int64_t>::read(const Operand& operand) {
  return Reader<Size>::read(operand).pinned();
}

double Reader<double>::read(const Operand& operand) {
  optional<double> value = Tensor(Reader<Number>::read(operand)).constant();
  return value ? *value : double(Reader<int64_t>::read(operand));
}

bool Reader<bool>::read(const Operand& operand) { return Reader<double>::read(operand) != 0; }

std::string Reader<std::string>::read(const Operand& operand) {
  require(operand.text(), "expected a string");
  return *operand.text();
}

DType Reader<DType>::read(const Operand& operand) {
  int64_t code = Reader<int64_t>::read(operand);
  optional<DType> dtype = torchDTypeFromCode(code);
  require(dtype.has_value(), "the dtype with code {} is not supported", code);
  return *dtype;
}

Ignored Reader<Ignored>::read(const Operand&) { return {}; }

Any Reader<Any>::read(const Operand& operand) { return operand; }

}  // namespace lazuli::ops
