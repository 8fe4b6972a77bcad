#include "backends/cpu/plan/composites.h"

#include "backends/cpu/plan/attention.h"

using namespace mlir;

namespace lazuli::cpu {
namespace {

bool isFourierStep(prim::CompositeOp op) {
  return llvm::is_contained<StringRef>({"fft", "rfft", "irfft"}, op.getKind()) &&
         op.inputAs("input");
}

bool isGroupedMatmulStep(prim::CompositeOp op) {
  // Where a definition has folded, it leaves inputs out.
  return op.getKind() == "grouped_matmul" && op.getInputs().size() == 3 &&
         prim::dtypeOf(op.getResult(0)) == DType::Float32;
}

}  // namespace

bool hasStep(prim::CompositeOp op) {
  return isFourierStep(op) || isGroupedMatmulStep(op) || isAttentionStep(op);
}

bool compositeAccepts(OpOperand& use, const View& view) {
  auto op = cast<prim::CompositeOp>(use.getOwner());
  if (!isFourierStep(op) && !isGroupedMatmulStep(op)) return attentionAccepts(use, view);
  if (op.roleOf(use) == "lhs" || op.roleOf(use) == "rhs") return runtime::isMatrixLayout(view);
  return equivalentStrides(view.shape, view.strides, contiguousStrides(view.shape));
}

runtime::Action compositeStep(prim::CompositeOp op, const std::vector<View>& operands,
                              const std::vector<View>& results) {
  using runtime::Fourier;
  if (isGroupedMatmulStep(op))
    return runtime::GroupedMatmul{operands[0], operands[1], operands[2], results[0]};
  if (!isFourierStep(op)) return attentionStep(op, operands, results);
  Fourier::Kind kind = op.getKind() == "rfft"    ? Fourier::FromReal
                       : op.getKind() == "irfft" ? Fourier::ToReal
                       : op.flag("inverse")      ? Fourier::Inverse
                                                 : Fourier::Forward;
  return Fourier{kind, operands[0], results[0]};
}

}  // namespace lazuli::cpu
