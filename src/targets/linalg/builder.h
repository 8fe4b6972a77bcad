#pragma once

#include "targets/translator.h"

namespace lazuli::targets {

/// The pieces that Linalg's ops are built from: sizes, numbers, generic loops, reshapes and
/// padding.
class LinalgBuilder : public Translator {
 public:
  using Translator::Translator;

 protected:
  using Indices = llvm::SmallVector<mlir::AffineExpr>;
  using Body = llvm::function_ref<mlir::Value(mlir::ValueRange)>;

  /// An operand of a `linalg.generic`, and which element of it each iteration sees.
  struct Access {
    mlir::Value tensor;
    Indices indices;
  };

  using Translator::typeOf;
  mlir::RankedTensorType typeOf(const Shape& shape, DType dtype) override;
  mlir::Value extentOf(mlir::Value argument, int64_t dim) override;
  // ---- Pieces

  mlir::Value castTo(mlir::Value value, mlir::Type type);
  mlir::Value indexOf(Size size);
  llvm::SmallVector<mlir::OpFoldResult> mixed(const Shape& sizes);
  mlir::Type elementOf(DType dtype);
  mlir::Value empty(const Shape& shape, DType dtype);
  mlir::Value number(prim::Number value, DType dtype);
  mlir::Value scalar(mlir::Value original);
  mlir::Value filled(const Shape& shape, DType dtype, prim::Number value);
  Indices loops(int64_t begin, int64_t end);
  /// The last access is the result's. The loops that it lacks are reductions.
  mlir::Value generic(int64_t count, llvm::ArrayRef<Access> accesses, Body body);
  mlir::Value elementwise(mlir::Value result, llvm::SmallVector<Access> accesses, Body body);
  mlir::Value copy(mlir::Value result, const Access& from);
  Access throughBroadcast(mlir::Value original);
  mlir::Value apply(Fn fn, DType dtype, mlir::ValueRange inputs);
  /// Joins dimensions down to the finest runs that the two shapes share, and then splits those.
  mlir::Value reshape(mlir::Value x, const Shape& from, const Shape& to, DType dtype);
  static std::pair<size_t, size_t> nextBorder(const Shape& from, const Shape& to, size_t first,
                                              size_t second);
  mlir::Value pad(mlir::Value x, const Shape& shape, const Shape& low, const Shape& padded,
                  DType dtype, mlir::Value fill);
  mlir::Value element(mlir::Value tensor, mlir::ValueRange at);
  mlir::Value asIndex(mlir::Value integer);
};

}  // namespace lazuli::targets
