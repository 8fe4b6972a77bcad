#pragma once

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/Dialect.h>
#include <mlir/IR/OpDefinition.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include <variant>

#include "ir/element_type.h"
#include "support/function.h"
#include "support/shape.h"

namespace lazuli::prim {

/// A Size that compares without leaving a guard, as an attribute's parameter must.
struct ExactSize {
  Size size;
  bool operator==(const ExactSize& other) const { return size.same(other.size); }
  friend llvm::hash_code hash_value(const ExactSize& exact) {
    return llvm::hash_value(exact.size.identity());
  }
};

bool isFunction(mlir::Attribute attribute);
bool isTensor(mlir::Type type);
bool sumsInResultType(mlir::Operation* contraction);

}  // namespace lazuli::prim

#include "ir/prim_dialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "ir/prim_attributes.h.inc"
#define GET_OP_CLASSES
#include "ir/prim_ops.h.inc"

namespace lazuli::prim {

mlir::RankedTensorType tensorType(mlir::MLIRContext* context, const Shape& shape, DType dtype);
Shape shapeOf(mlir::Value value);
DType dtypeOf(mlir::Value value);
inline int64_t rankOf(mlir::Value value) {
  return mlir::cast<mlir::ShapedType>(value.getType()).getRank();
}

/// A double for a floating-point dtype, and an int64 for the others.
using Number = std::variant<int64_t, double>;
/// What a reduction by `fn` starts from.
Number identityOf(Fn fn, DType dtype);

/// The attribute of a `prim.constant`. `number` is converted as a cast would convert it.
mlir::TypedAttr numberAttr(mlir::MLIRContext* context, Number number, DType dtype);
/// The number that every element of `value` is, if that is known.
std::optional<Number> splatOf(mlir::Value value);
bool isSplatOf(mlir::Value value, int64_t number);

/// Erases the ops in `block` that have no effect and whose results nothing uses.
void eraseDeadOps(mlir::Block& block);

inline bool isContraction(mlir::Operation* op) {
  return mlir::isa<MatmulOp, ConvOp, ConvGradInputOp, ConvGradFilterOp>(op);
}

inline bool sumsInt8InInt32(mlir::Operation* op) {
  auto isInt8 = [](mlir::Value operand) { return dtypeOf(operand) == DType::Int8; };
  return mlir::isa<MatmulOp, ConvOp>(op) && dtypeOf(op->getResult(0)) == DType::Int32 &&
         llvm::all_of(op->getOperands(), isInt8);
}

/// Of any contraction's first operand.
inline int64_t zeroPointOf(mlir::Operation* op) {
  auto given = op->getAttrOfType<mlir::IntegerAttr>("zero_point");
  return given ? given.getInt() : 0;
}

inline bool isView(mlir::Operation* op) {
  return mlir::isa_and_nonnull<ReshapeOp, BroadcastOp, TransposeOp, SliceOp, WindowsOp>(op);
}

/// An attribute of `prim.while`.
constexpr llvm::StringLiteral kCounted = "counted";

}  // namespace lazuli::prim
