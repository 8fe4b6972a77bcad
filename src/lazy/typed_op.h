// Running an op's definition, and even spelling out its arguments, would be most of the cost of
// tracing. But layers and steps repeat themselves, so nodes share all but their operands.
//
// Hold `graphLock()` to use any of this.

#pragma once

#include <c10/util/FunctionRef.h>
#include <torch/csrc/lazy/core/ir.h>

#include "engine/trace.h"

namespace lazuli::lazy {

namespace ltc = torch::lazy;

/// Where the op that this thread is recording comes from.
struct Origin {
  Site site;
  bool scalarsVary = false;  ///< As an optimizer's do.

  Hash hash() const;
};
Origin& currentOrigin();

/// An op with the types of its arguments, and what its definition says of its results.
struct TypedOp {
  /// Throws `Error` if the op refuses.
  TypedOp(const ops::OpDefinition& op, ops::Operand::List arguments);

  TracedOp call;
  ltc::OpKind kind;
  std::vector<ltc::Shape> shapes;  ///< Of the results that are tensors.
  /// Those that eager would give each result. Empty for one that is None.
  std::vector<std::optional<Ints>> strides;
  bool hasCheck;  ///< Whether it can fail a run.
};
using TypedOpPtr = std::shared_ptr<const TypedOp>;

/// Stands for the arguments of an op.
class ArgumentKey {
 public:
  void addText(std::string_view text) { add(Tag::Text).add(text); }
  /// Its elements follow.
  void addList(size_t length) { add(Tag::List).add(length); }
  /// None, a number, or a list of those.
  void addNumbers(const ops::Operand& numbers);
  void addTensor(at::ScalarType dtype, c10::IntArrayRef sizes, c10::IntArrayRef strides);

  const Hash& hash() const { return hash_; }
  /// Of tensors, numbers and other things, in lists too.
  int count() const { return count_; }

 private:
  enum class Tag : uint8_t { None, Text, List, Number, Tensor };
  Hash& add(Tag tag) {
    ++count_;
    return hash_.add(uint64_t(tag));
  }

  Hash hash_;
  int count_ = 0;
};

/// Calls `spellOut` only if the op has not had such arguments lately, at the current origin.
TypedOpPtr typedOp(const ops::OpDefinition& op, const ArgumentKey& key,
                   c10::function_ref<ops::Operand::List()> spellOut);

}  // namespace lazuli::lazy
