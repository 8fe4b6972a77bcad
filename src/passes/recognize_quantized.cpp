#include "ops/builder/composite.h"
#include "passes/quantized_operands.h"

namespace lazuli::passes {
namespace {

/// What the CPU's steps take: `runtime/quantized/`.
bool suitsKernels(const QuantizedOperands& operands, DType sums) {
  constexpr int64_t kVector = 8;
  const Shape& weight = operands.weight.integers.shape;
  const int64_t groups = operands.geometry.groups;
  if (operands.groupsOfTerms > 1)
    return weight[1].example() / operands.groupsOfTerms % kVector == 0;
  const bool isDepthwise =
      weight[0].same(groups) && weight[1].same(1) && groups >= kVector && isFloat(sums);
  return weight.size() <= 4 && (groups == 1 || isDepthwise);
}

Replacement recognizeQuantized(Operation* op) {
  std::optional<QuantizedOperands> found = quantizedOperandsOf(op);
  const DType dtype = found ? prim::dtypeOf(op->getResult(0)) : DType::Bool;
  if (!found || !suitsKernels(*found, dtype)) return {};
  Quantized input{found->input.integers, found->input.zero}, weight = found->weight;
  if (found->groupsOfTerms == 1) weight.scale.reset();
  const ConvGeometry& geometry = found->geometry;
  auto define = [&] {
    Quantized filter = weight;
    if (filter.zero && !geometry.strides.empty())
      filter.zero = along(flat(*filter.zero), 0, filter.integers.rank());
    Tensor left = dequantized(input).to(dtype), right = dequantized(filter).to(dtype);
    return Tensors{geometry.strides.empty() ? matmul(left, transposed(right))
                                            : conv(left, right, geometry)};
  };
  return found->scaled(composite("quantized_contraction",
                                 {{"input", input.integers},
                                  {"input_zero", input.zero},
                                  {"weight", weight.integers},
                                  {"weight_zero", weight.zero},
                                  {"weight_scale", weight.scale}},
                                 {{"strides", geometry.strides},
                                  {"padding", geometry.padding},
                                  {"dilations", geometry.dilations},
                                  {"groups", geometry.groups}},
                                 define)[0]);
}

}  // namespace

const Expansion kRecognizeQuantized{
    "recognize-quantized",
    "Make a composite on the integers of each matmul and convolution by a dequantized weight",
    recognizeQuantized};

}  // namespace lazuli::passes
