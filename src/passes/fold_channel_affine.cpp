#include "ops/builder/dims.h"
#include "passes/analysis.h"
#include "passes/passes.h"
#include "passes/rewrite_pass.h"

using namespace mlir;

namespace lazuli::passes {
namespace {

using ops::fromValue;
using ops::Tensor;

class Folder {
 public:
  std::optional<Tensor> operator()(Operation* op) {
    bool scales = isChannelwise(op, Fn::Mul);
    if (!scales && !isChannelwise(op, Fn::Add)) return {};
    Value input = op->getOperand(0);
    std::optional<Tensor> bias;
    if (input.hasOneUse() && isChannelwise(input.getDefiningOp(), Fn::Add)) {
      bias = vectorOf(input.getDefiningOp());
      input = input.getDefiningOp()->getOperand(0);
    }
    auto conv = input.getDefiningOp<prim::ConvOp>();
    if (!conv || !stable_.contains(conv.getFilter())) return {};
    int64_t rank = prim::rankOf(input);
    if (!scales) {
      if (!bias) return {};
      return fromValue(input) + along(*bias + vectorOf(op), 1, rank);
    }
    if (!input.hasOneUse()) return {};
    Tensor filter = fromValue(conv.getFilter()) * along(vectorOf(op), 0, rank);
    Tensor result = ops::conv(fromValue(conv.getInput()), filter,
                              {conv.getStrides().vec(), conv.getPadding().vec(),
                               conv.getDilations().vec(), int64_t(conv.getGroups())});
    return bias ? result + along(*bias * vectorOf(op), 1, rank) : result;
  }

 private:
  /// Whether `op` applies `fn` to an image and a stable value for each channel.
  bool isChannelwise(Operation* op, Fn fn) {
    auto map = dyn_cast_or_null<prim::MapOp>(op);
    if (!map || map.getFunction() != fn || prim::rankOf(map) < 3) return false;
    Value vector = channelVector(map.getOperand(1), 1);
    return vector && stable_.contains(vector);
  }

  static Tensor vectorOf(Operation* op) {
    return along(fromValue(channelVector(op->getOperand(1), 1)), 0, 1);
  }

  StableValues stable_;
};

struct FoldChannelAffine : RewritePass<FoldChannelAffine> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(FoldChannelAffine)

  StringRef getArgument() const override { return "fold-channel-affine"; }
  StringRef getDescription() const override { return "Fold batch norm into convolutions"; }
  static Folder rewriter() { return {}; }
};

}  // namespace

std::unique_ptr<Pass> createFoldChannelAffine() { return std::make_unique<FoldChannelAffine>(); }

}  // namespace lazuli::passes
