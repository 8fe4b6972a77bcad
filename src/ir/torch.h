#pragma once

#include <mlir/IR/Builders.h>
#include <mlir/IR/Dialect.h>
#include <mlir/IR/OpImplementation.h>

#include "ir/element_type.h"
#include "support/shape.h"

#include "ir/torch_dialect.h.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/torch_types.h.inc"

namespace lazuli::torch_ir {

inline constexpr llvm::StringLiteral kConstantPrefix = "torch.constant.";
inline constexpr llvm::StringLiteral kListConstruct = "torch.prim.ListConstruct";
inline constexpr llvm::StringLiteral kListUnpack = "torch.prim.ListUnpack";
/// Holds an op from outside ATen, whose name is in the attribute `name`. A region, with an argument
/// for each tensor that the op takes, is its definition.
inline constexpr llvm::StringLiteral kOperator = "torch.operator";

// These have a syntax of their own, in `torch_forms.cpp`.
inline constexpr llvm::StringLiteral kLiteral = "torch.vtensor.literal";
inline constexpr llvm::StringLiteral kSymbol = "torch.symbolic_int";
inline constexpr llvm::StringLiteral kBindShape = "torch.bind_symbolic_shape";
inline constexpr llvm::StringLiteral kRead = "torch.copy.to_vtensor";
inline constexpr llvm::StringLiteral kOverwrite = "torch.overwrite.tensor.contents";
inline constexpr llvm::StringLiteral kStaticCast = "torch.tensor_static_info_cast";
inline constexpr llvm::StringLiteral kAssert = "torch.runtime.assert";
inline constexpr llvm::StringLiteral kIf = "torch.prim.If";
inline constexpr llvm::StringLiteral kLoop = "torch.prim.Loop";
inline constexpr llvm::StringLiteral kLoopCondition = "torch.prim.Loop.condition";

struct Form {
  llvm::StringLiteral name;
  mlir::ParseResult (*parse)(mlir::OpAsmParser&, mlir::OperationState&);
  void (*print)(mlir::Operation*, mlir::OpAsmPrinter&);
  /// MLIR's generic syntax can give an op any parts at all.
  bool (*isWellFormed)(mlir::Operation*);
};

/// Null for an op that has the common syntax.
const Form* findForm(llvm::StringRef name);
/// Whether `op` is the one of this name, with all the parts that it needs.
bool is(mlir::Operation* op, llvm::StringRef name);

ValueTensorType tensorType(mlir::MLIRContext* context, const Shape& shape, DType dtype);

/// PyTorch's name for an op, such as `aten::add.Tensor` for `torch.aten.add.Tensor`.
std::string schemaName(mlir::Operation* op);

/// Builds the op that PyTorch calls `schemaName`.
mlir::Operation* createOp(mlir::OpBuilder& builder, mlir::Location location,
                          llvm::StringRef schemaName, mlir::ValueRange operands,
                          mlir::TypeRange results);

/// A bool, int, float or string constant, or none for a null attribute.
mlir::Value createConstant(mlir::OpBuilder& builder, mlir::Location location,
                           mlir::Attribute value);

/// An int that is a polynomial in the function's symbols: `torch.constant.size "2*s0"`.
mlir::Value createSymbolicSize(mlir::OpBuilder& builder, mlir::Location location, Size size);

}  // namespace lazuli::torch_ir
