#include "lazy/schemas.h"

#include <ATen/core/jit_type.h>

#include <algorithm>
#include <format>

namespace lazuli::lazy {
namespace {

using ops::Parameter;

bool canReceive(Parameter::Kind kind, const c10::Type& type) {
  auto isAnyOf = [&](std::initializer_list<Parameter::Kind> kinds) {
    return std::ranges::count(kinds, kind) > 0;
  };
  using enum Parameter::Kind;
  switch (type.kind()) {
    case c10::TypeKind::TensorType: return isAnyOf({Tensor, Key});
    case c10::TypeKind::NumberType: return isAnyOf({Scalar, Tensor, Number, Float, Int});
    case c10::TypeKind::FloatType: return isAnyOf({Scalar, Tensor, Float});
    case c10::TypeKind::IntType: return isAnyOf({Scalar, Tensor, Size, Int, DType, Key});
    case c10::TypeKind::BoolType: return isAnyOf({Scalar, Tensor, Bool});
    case c10::TypeKind::StringType: return kind == String;
    default: return false;
  }
}

c10::TypePtr withoutOptional(const c10::TypePtr& type) {
  auto optional = type->cast<c10::OptionalType>();
  return optional ? optional->getElementType() : type;
}

bool canReceive(const Parameter& parameter, const c10::TypePtr& whole) {
  if (parameter.kind == Parameter::Ignored) return true;
  c10::TypePtr type = withoutOptional(whole);
  if (type->kind() == c10::TypeKind::GeneratorType) return parameter.kind == Parameter::Key;
  auto list = type->cast<c10::ListType>();
  return parameter.isOptional == (whole->kind() == c10::TypeKind::OptionalType) &&
         parameter.isList == bool(list) &&
         canReceive(parameter.kind, list ? *withoutOptional(list->getElementType()) : *type);
}

}  // namespace

std::string mismatchOf(const ops::OpDefinition& definition, const c10::FunctionSchema& schema) {
  const auto& parameters = definition.parameters;
  const auto& arguments = schema.arguments();
  for (size_t i = 0; i < arguments.size(); ++i)
    if (i >= parameters.size() || !canReceive(parameters[i], arguments[i].type()))
      return std::format("its definition does not know the argument `{} {}` of this PyTorch",
                         arguments[i].type()->str(), arguments[i].name());
  // A key comes last if the schema has no generator.
  bool addsKey =
      parameters.size() == arguments.size() + 1 && parameters.back().kind == Parameter::Key;
  if (parameters.size() == arguments.size() || addsKey) return "";
  return "its definition takes more arguments than this PyTorch gives";
}

}  // namespace lazuli::lazy
