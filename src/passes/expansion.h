// All that the definition of an expansion needs.
#pragma once

#include "ir/prim.h"
#include "ops/builder/control.h"
#include "ops/builder/dims.h"
#include "ops/builder/emission.h"
#include "passes/passes.h"

namespace lazuli::passes {

using namespace ops;
using llvm::dyn_cast;
using llvm::isa;
using mlir::Operation;
using Replacement = std::optional<Tensor>;

inline Tensor operandOf(Operation* op, unsigned number) {
  return fromValue(op->getOperand(number));
}
inline Shape resultShape(Operation* op) { return prim::shapeOf(op->getResult(0)); }

inline Tensor numberOf(prim::Number number) {
  return std::visit([](auto known) { return Tensor(known); }, number);
}

/// The tensor that a broadcast repeats, at the broadcast's rank. Any other is itself.
Tensor unbroadcast(mlir::Value value);
/// From the natural one, and exact for powers of two.
Tensor binaryLogarithm(const Tensor& x);
/// Of any of the three convolution ops.
ConvGeometry geometryOf(Operation* op);

/// A convolution's operands and geometry.
struct Convolution {
  Tensor input, filter;
  ConvGeometry geometry;
};

/// The plain convolution that gives the same as a `prim.conv_grad_input`.
Convolution gradInputAsConvolution(Operation* op);

/// The padding before and after each dimension of a pooling, so that its last window fits.
std::vector<std::pair<Size, Size>> marginsOfPooling(prim::CompositeOp op);

/// The matrix whose transpose a value is, or null. Every target multiplies by that as it lies, or
/// stores it the other way round.
mlir::Value untransposed(mlir::Value matrix);
/// Whether it is such a transpose, and is only ever the right operand of a matmul.
bool isAbsorbedByMatmuls(mlir::Value value);

/// Whether an image only repeats one number for each channel.
bool isPerChannel(mlir::Value value);

}  // namespace lazuli::passes
