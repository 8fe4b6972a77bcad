#pragma once

#include <mlir/IR/BuiltinTypes.h>

#include "support/dtype.h"

namespace lazuli {

/// Signed integers are `si32` and so on in the torch dialect, and signless in the prim dialect.
inline mlir::Type elementType(mlir::MLIRContext* context, DType dtype,
                              mlir::IntegerType::SignednessSemantics signedAs) {
  switch (dtype) {
    case DType::Float16: return mlir::Float16Type::get(context);
    case DType::BFloat16: return mlir::BFloat16Type::get(context);
    case DType::Float32: return mlir::Float32Type::get(context);
    case DType::Float64: return mlir::Float64Type::get(context);
    case DType::Complex64:
    case DType::Complex128:
      return mlir::ComplexType::get(elementType(context, partType(dtype), signedAs));
    case DType::Bool: return mlir::IntegerType::get(context, 1);
    case DType::UInt8: return mlir::IntegerType::get(context, 8, mlir::IntegerType::Unsigned);
    default: return mlir::IntegerType::get(context, 8 * byteWidth(dtype), signedAs);
  }
}

/// Empty for a complex one, which only the torch dialect has.
inline std::optional<DType> dtypeOfElement(mlir::Type type) {
  if (type.isF32()) return DType::Float32;
  if (type.isF64()) return DType::Float64;
  if (type.isF16()) return DType::Float16;
  if (type.isBF16()) return DType::BFloat16;
  if (type.isUnsignedInteger())
    return type.isInteger(8) ? std::optional(DType::UInt8) : std::nullopt;
  if (type.isInteger(1)) return DType::Bool;
  for (DType dtype : {DType::Int64, DType::Int32, DType::Int16, DType::Int8})
    if (type.isInteger(8 * byteWidth(dtype))) return dtype;
  return {};
}

inline std::optional<DType> torchDTypeOfElement(mlir::Type type) {
  auto complex = llvm::dyn_cast<mlir::ComplexType>(type);
  if (!complex) return dtypeOfElement(type);
  mlir::Type part = complex.getElementType();
  return part.isF32() || part.isF64() ? std::optional(complexType(*dtypeOfElement(part)))
                                      : std::nullopt;
}

}  // namespace lazuli
