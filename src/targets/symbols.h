#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "support/size_rules.h"

namespace lazuli::targets {

/// Each string of an array attribute, which may be missing. Throws `Error` for a malformed one.
template <typename T>
std::vector<T> parseEach(mlir::Attribute attribute) {
  std::vector<T> parsed;
  auto list = mlir::dyn_cast_or_null<mlir::ArrayAttr>(attribute);
  for (mlir::Attribute element : list ? list.getValue() : llvm::ArrayRef<mlir::Attribute>()) {
    auto text = mlir::dyn_cast<mlir::StringAttr>(element);
    std::optional<T> value = text ? T::parse(text.getValue()) : std::nullopt;
    require(value.has_value(), "the function has a malformed size or guard");
    parsed.push_back(*value);
  }
  return parsed;
}

/// Those that `Symbols::record` has written. A symbol's name is such as `images.shape[2]`.
SizeRules sizeRulesOf(mlir::func::FuncOp function);

/// The dynamic sizes of a function's arguments.
class Symbols {
 public:
  /// Binds each `?` of a function in the torch dialect to a symbol.
  explicit Symbols(mlir::func::FuncOp function);

  /// The values that the function was traced with.
  const Ints& hints() const { return hints_; }
  /// Values like those, of which none are equal by accident unless the function needs that.
  Ints genericExamples() const;
  const std::vector<Size::Range>& ranges() const { return ranges_; }

  /// Whether the function takes the sizes that it was traced with, given these guards.
  bool admitsHints(const std::set<Guard>& guards) const;
  /// Writes the arguments' sizes into the function, and those of the guards that matter. A guard
  /// on a size that is computed as the function runs becomes a check.
  void record(mlir::func::FuncOp function, const SizeScope& scope) const;

 private:
  Size declare(mlir::Operation* symbol);
  Size add(int64_t hint, Size::Range range);
  bool matters(const Guard& guard) const;

  Ints hints_;
  std::vector<Size::Range> ranges_;
  /// Those for which only an accident of the example would tell how they are related.
  std::set<int> anonymous_;
  llvm::DenseMap<mlir::Operation*, Size> declared_;
  std::vector<Condition> given_;
  bool seesStorage_ = false;
};

}  // namespace lazuli::targets
