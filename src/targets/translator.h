#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/ImplicitLocOpBuilder.h>

#include "ir/prim.h"

namespace lazuli::targets {

/// Rebuilds a function of primitives, op by op, in a target's dialects.
class Translator {
 public:
  explicit Translator(mlir::func::FuncOp function);
  virtual ~Translator() = default;

  /// Reports each op that throws `Error`, and is then false.
  bool run();

 protected:
  using Values = llvm::SmallVector<mlir::Value>;
  using Attributes = llvm::ArrayRef<std::pair<llvm::StringRef, mlir::Attribute>>;

  /// What a value of the prim dialect becomes, inside the function and at its border.
  virtual mlir::RankedTensorType typeOf(const Shape& shape, DType dtype);
  virtual mlir::RankedTensorType outerTypeOf(mlir::Value value) { return typeOf(value); }
  virtual mlir::Value enter(mlir::Value /*original*/, mlir::Value argument) { return argument; }
  virtual mlir::Value leave(mlir::Value original) { return lookup(original); }
  /// A dimension of an argument, as what the target computes sizes in.
  virtual mlir::Value extentOf(mlir::Value argument, int64_t dim) = 0;
  /// A value for each result.
  virtual Values translate(mlir::Operation* op) = 0;
  /// Builds a kept op. `definition` names its function, or is null. The values have the types of a
  /// function's border.
  virtual mlir::Operation* callKept(prim::CompositeOp op, mlir::StringAttr definition,
                                    mlir::ValueRange inputs, mlir::TypeRange results) = 0;

  mlir::RankedTensorType typeOf(mlir::Value value) {
    return typeOf(prim::shapeOf(value), prim::dtypeOf(value));
  }
  mlir::Value lookup(mlir::Value original) const { return values_.lookup(original); }
  Values lookup(mlir::ValueRange originals) const;
  mlir::Value symbol(int number) const;
  /// Null unless a dimension of an argument has exactly this formula.
  mlir::Value givenExtent(Size size) const { return formulas_.lookup(toString(size)); }

  /// Builds the ops of `from` at the insertion point, and returns what it would yield or return.
  mlir::ValueRange inlineBlock(mlir::Block& from, mlir::ValueRange arguments);
  /// Adds a block to `region`, and has `fill` build it.
  void fillRegion(mlir::Region& region, mlir::TypeRange arguments,
                  llvm::function_ref<void(mlir::ValueRange)> fill);

  mlir::Operation* create(llvm::StringRef name, mlir::ValueRange operands, mlir::TypeRange results,
                          Attributes attributes = {}, int regions = 0);
  mlir::Attribute ints(llvm::ArrayRef<int64_t> values) {
    return builder_.getDenseI64ArrayAttr(values);
  }
  mlir::DenseElementsAttr splat(mlir::ShapedType type, prim::Number number);

  mlir::ImplicitLocOpBuilder builder_;
  std::map<int, mlir::Value> symbols_;

 private:
  Values translateKept(prim::CompositeOp op);
  void describe(mlir::NamedAttrList& attributes, mlir::Value original, mlir::Value outer);

  mlir::func::FuncOp function_;
  llvm::DenseMap<mlir::Value, mlir::Value> values_;
  llvm::StringMap<mlir::Value> formulas_;
  bool failed_ = false;
};

}  // namespace lazuli::targets
