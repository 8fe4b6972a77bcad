// The builder's border with MLIR. Op definitions do not include this.

#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/Builders.h>
#include <functional>

#include "ops/builder/tensor.h"

namespace lazuli::ops {

/// While one exists, the builder's functions on this thread add prim ops through `builder`.
/// Otherwise they only work out shapes and dtypes.
struct Emission {
  explicit Emission(mlir::OpBuilder& builder);
  ~Emission();
  Emission(const Emission&) = delete;
  Emission& operator=(const Emission&) = delete;

  mlir::OpBuilder& builder;
  mlir::Location location;
  std::string opName;  ///< Checks start their message with this.
  int64_t origin = 0, emitted = 0;
  /// Answers `dataSize`, if the graph can have such sizes.
  std::function<Size(const Tensor&, bool mayBeNegative)> sizeOfData;

 private:
  Emission* outer_;
};

/// Null while shapes are only being inferred.
Emission* currentEmission();

/// Makes `body`, which ends in a return, the function's, and gives the function its types.
void replaceBody(mlir::func::FuncOp function, std::unique_ptr<mlir::Block> body);

/// The types of a lowered function's results, as PyTorch sees them.
Tensors resultTypesOf(mlir::func::FuncOp lowered);

Tensor fromValue(mlir::Value value);
mlir::Value toValue(const Tensor& tensor);

}  // namespace lazuli::ops
