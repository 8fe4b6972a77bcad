// All that the definition of an op needs. `docs/adding-an-op.md` walks through one.

#pragma once

#include <utility>

#include "ops/builder/complex.h"
#include "ops/builder/composite.h"
#include "ops/builder/control.h"
#include "ops/builder/dims.h"
#include "ops/builder/layout.h"
#include "ops/registry.h"

namespace lazuli::ops {

using std::optional;

/// A parameter that has no bearing on the result's values, such as a device.
struct Ignored {};

/// A parameter that is only passed on to another op.
using Any = Operand;

/// What a body returns: a tensor, a number, or several of them in braces.
struct Results {
  Results(Tensor tensor) { operands.emplace_back(std::move(tensor)); }
  Results(std::initializer_list<Operand> several) : operands(several) {}
  const Tensor& operator[](size_t i) const { return *operands[i].tensor(); }
  Operand::List operands;
};

/// Builds another op.
Results call(std::string_view name, Operand::List arguments);
/// One result that is a list.
Results listOf(const Tensors& tensors);
Operand sizes(const Shape& shape);

/// For the operands of a `LAZULI_FLOAT_OP` that eager does not take as integers.
void requireFloats(std::initializer_list<optional<Tensor>> tensors);

/// The gradients that a backward op's mask asks for, with none in place of the others.
Results masked(const std::vector<bool>& wanted, Results gradients);

/// Reads a parameter of type T from an operand.
template <typename T>
struct Reader;

#define LAZULI_READER(Type, kind)                           \
  template <>                                               \
  struct Reader<Type> {                                     \
    static constexpr Parameter kParameter{Parameter::kind}; \
    static Type read(const Operand& operand);               \
  }
LAZULI_READER(Tensor, Tensor);
LAZULI_READER(Scalar, Scalar);
LAZULI_READER(Key, Key);
LAZULI_READER(Size, Size);
LAZULI_READER(Number, Number);
LAZULI_READER(int64_t, Int);
LAZULI_READER(double, Float);
LAZULI_READER(bool, Bool);
LAZULI_READER(std::string, String);
LAZULI_READER(DType, DType);
LAZULI_READER(Ignored, Ignored);
LAZULI_READER(Any, Ignored);
#undef LAZULI_READER

template <typename T>
struct Reader<optional<T>> {
  static constexpr Parameter kParameter{Reader<T>::kParameter.kind, Reader<T>::kParameter.isList,
                                        true};
  static optional<T> read(const Operand& operand) {
    return operand.isNone() ? optional<T>() : Reader<T>::read(operand);
  }
};

template <typename T>
struct Reader<std::vector<T>> {
  static constexpr Parameter kParameter{Reader<T>::kParameter.kind, true};
  static std::vector<T> read(const Operand& operand) {
    require(operand.list(), "expected a list");
    std::vector<T> values;
    for (const Operand& element : *operand.list()) values.push_back(Reader<T>::read(element));
    return values;
  }
};

template <typename... Types>
bool define(std::string_view names, Style style, Results (*body)(Types...)) {
  auto call = [body](const Operand::List& arguments) {
    return [&]<size_t... I>(std::index_sequence<I...>) {
      return body(Reader<Types>::read(arguments[I])...).operands;
    }(std::index_sequence_for<Types...>());
  };
  return registerOp(names, {"", {Reader<Types>::kParameter...}, style, call});
}

/// The parameters for PyTorch's tensor options.
#define LAZULI_OPTIONS \
  optional<DType> dtype, Ignored /*layout*/, Ignored /*device*/, Ignored /*pinned*/

#define LAZULI_JOIN(a, b) a##b
#define LAZULI_DEFINE_NUMBERED(number, style, names, parameters) \
  static Results LAZULI_JOIN(body, number) parameters;           \
  static const bool LAZULI_JOIN(defined, number) =               \
      define(names, style, LAZULI_JOIN(body, number));           \
  static Results LAZULI_JOIN(body, number) parameters
#define LAZULI_DEFINE(style, names, parameters) \
  LAZULI_DEFINE_NUMBERED(__COUNTER__, style, names, parameters)

// Each starts the definition of an op in one `Style`.
#define LAZULI_OP(names, parameters) LAZULI_DEFINE(Style::Plain, names, parameters)
#define LAZULI_IMPLICIT_OP(names, parameters) LAZULI_DEFINE(Style::Implicit, names, parameters)
#define LAZULI_FLOAT_OP(names, parameters) LAZULI_DEFINE(Style::Floating, names, parameters)
#define LAZULI_NORM_OP(names, parameters) LAZULI_DEFINE(Style::Normalizing, names, parameters)
#define LAZULI_NUMERIC_OP(names, parameters) LAZULI_DEFINE(Style::Numeric, names, parameters)
#define LAZULI_CONTRACTING_OP(names, parameters) \
  LAZULI_DEFINE(Style::Contracting, names, parameters)
#define LAZULI_POINTWISE(names, parameters) LAZULI_DEFINE(Style::Pointwise, names, parameters)
#define LAZULI_POINTWISE_FLOAT(names, parameters) \
  LAZULI_DEFINE(Style::PointwiseFloat, names, parameters)

}  // namespace lazuli::ops
