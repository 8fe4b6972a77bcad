// The table of ops. It hides MLIR, so front ends use it to infer shapes as they trace.

#pragma once

#include <functional>
#include <map>
#include <string>

#include "ops/builder/tensor.h"

namespace lazuli::ops {

/// An argument or a result of an op: none, a tensor or number, a string, or a list. A complex
/// number is the list of its two parts.
struct Operand {
  using List = std::vector<Operand>;

  Operand() = default;
  Operand(Tensor tensor) : held(std::move(tensor)) {}
  Operand(std::optional<Tensor> tensor) {
    if (tensor) held = std::move(*tensor);
  }
  explicit Operand(std::string text) : held(std::move(text)) {}
  explicit Operand(List list) : held(std::move(list)) {}

  bool isNone() const { return held.index() == 0; }
  Tensor* tensor() { return std::get_if<Tensor>(&held); }
  const Tensor* tensor() const { return std::get_if<Tensor>(&held); }
  const std::string* text() const { return std::get_if<std::string>(&held); }
  List* list() { return std::get_if<List>(&held); }
  const List* list() const { return std::get_if<List>(&held); }

  std::variant<std::monostate, Tensor, std::string, List> held;
};

/// Calls `visit` on each tensor and number of `operand`, in order.
template <typename OperandType, typename Visit>
void forEachTensor(OperandType& operand, const Visit& visit) {
  if (auto* tensor = operand.tensor()) visit(*tensor);
  if (auto* list = operand.list())
    for (auto& element : *list) forEachTensor(element, visit);
}

struct Parameter {
  enum Kind : uint8_t {
    Tensor,
    Scalar,
    Key,
    Size,
    Number,
    Int,
    Float,
    Bool,
    String,
    DType,
    Ignored
  };
  Kind kind;
  bool isList = false;
  bool isOptional = false;

  /// Whether a number given here may be known only at run time.
  bool takesRunTimeNumber() const { return kind == Tensor || kind == Scalar || kind == Key; }
};

/// What happens around the body of an op.
enum class Style : uint8_t {
  /// Nothing.
  Plain,
  /// Nothing, and the lazy device has no use for the op, since PyTorch takes it apart on the way.
  Implicit,
  /// The floating-point tensors must have one dtype. The body sees half precision as float32, and
  /// its results are rounded back.
  Floating,
  /// Like `Floating`, but beside an input of half precision the weights and statistics may be in
  /// float32. All results but the first then are too.
  Normalizing,
  /// Like `Floating`, but the first tensor may also hold integers.
  Numeric,
  /// Like `Numeric`, but the body sees half precision as it is, to give it to a contraction.
  Contracting,
  /// The `Tensor` parameters are promoted to one dtype and, like `Floating`, widened. The result
  /// has the strides that eager gives.
  Pointwise,
  /// Like `Pointwise`, but integers are promoted to float32.
  PointwiseFloat,
};

struct OpDefinition {
  std::string name;  ///< As in PyTorch's schema: `aten::add.Tensor`.
  std::vector<Parameter> parameters;
  Style style;
  std::function<Operand::List(const Operand::List&)> body;

  /// Builds the op. Throws `Error` if the arguments are invalid or beyond what it supports.
  Operand::List operator()(Operand::List arguments) const;
};

const std::map<std::string, OpDefinition, std::less<>>& opTable();
const OpDefinition* findOp(std::string_view name);
/// The same, but null for one whose style is `Implicit`.
const OpDefinition* findRecordedOp(std::string_view name);
/// Whether the op of this name may be given a complex tensor, number or dtype.
bool takesComplex(std::string_view name);
/// `names` holds one or more overloads, separated by spaces.
bool registerOp(std::string_view names, const OpDefinition& definition);

}  // namespace lazuli::ops
