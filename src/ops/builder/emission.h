// The builder's border with MLIR. Op definitions do not include this.

#pragma once

#include <mlir/IR/Builders.h>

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
  int64_t origin = 0;

 private:
  Emission* outer_;
};

Tensor fromValue(mlir::Value value);
mlir::Value toValue(const Tensor& tensor);

}  // namespace lazuli::ops
