#include "backends/cpu/plan/quantized.h"

using namespace mlir;

namespace lazuli::cpu {

bool isQuantizedStep(Operation* op) {
  auto composite = dyn_cast<prim::CompositeOp>(op);
  return composite && composite.getKind() == "quantized_contraction";
}

bool isQuantizedWeight(OpOperand& use) {
  return isQuantizedStep(use.getOwner()) &&
         cast<prim::CompositeOp>(use.getOwner()).roleOf(use).starts_with("weight");
}

runtime::QuantizedContraction quantizedStep(prim::CompositeOp op, const std::vector<View>& operands,
                                            const View& result) {
  auto viewAs = [&](StringRef role) {
    OpOperand* use = op.inputAs(role);
    return use ? std::optional(operands[use->getOperandNumber()]) : std::nullopt;
  };
  return {.input = viewAs("input").value(),
          .weight = viewAs("weight").value(),
          .inputZero = viewAs("input_zero"),
          .weightZero = viewAs("weight_zero"),
          .weightScale = viewAs("weight_scale"),
          .result = result,
          .strides = op.list("strides"),
          .padding = op.list("padding"),
          .dilations = op.list("dilations"),
          .isDepthwise = op.getSettings().getAs<IntegerAttr>("groups").getInt() > 1};
}

}  // namespace lazuli::cpu
