#pragma once

#include <mlir/IR/ImplicitLocOpBuilder.h>

#include "support/dtype.h"
#include "support/function.h"

namespace lazuli::cpu {

/// Emits arithmetic on values that are scalars or vectors alike. In registers a bool is an `i1`,
/// and a half-precision number is the float32 of the same value.
class ScalarCode {
 public:
  explicit ScalarCode(mlir::ImplicitLocOpBuilder& builder) : builder_(builder) {}

  mlir::Type registerType(DType dtype) const;
  mlir::Type memoryType(DType dtype) const;
  /// `element`, or a vector of it with as many lanes as `model` has.
  static mlir::Type shapedLike(mlir::Value model, mlir::Type element);

  mlir::Value integer(mlir::Type type, int64_t value);
  mlir::Value real(mlir::Type type, double value);
  /// What `fn` starts a reduction from.
  mlir::Value identity(Fn fn, DType dtype, mlir::Type type);

  mlir::Value fromMemory(mlir::Value value, DType dtype);
  mlir::Value toMemory(mlir::Value value, DType dtype);
  /// `from` is the dtype of the last input, and `to` that of the result.
  mlir::Value apply(Fn fn, DType from, DType to, mlir::ValueRange inputs);

 private:
  template <typename Op, typename... Args>
  mlir::Value make(Args&&... args) {
    return builder_.create<Op>(std::forward<Args>(args)...);
  }
  mlir::Value convert(mlir::Value value, DType from, DType to);
  mlir::Value applyInteger(Fn fn, DType dtype, mlir::ValueRange inputs);
  mlir::Value applyReal(Fn fn, mlir::ValueRange inputs);
  mlir::Value callLibm(llvm::StringRef name, mlir::ValueRange inputs);
  mlir::Value erf(mlir::Value x);
  mlir::Value log(mlir::Value x);
  mlir::Value threefry(mlir::ValueRange inputs);

  mlir::ImplicitLocOpBuilder& builder_;
};

}  // namespace lazuli::cpu
