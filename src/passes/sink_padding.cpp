// The gradient of a slice is padded with zeros, and so is all that is linear in it. This leaves
// those rows out: `pad(g) @ w` becomes `pad(g @ w)`, and `pad(g).T @ x` becomes `g.T @ x[rows]`.
//
// In eager a NaN in another row of x would spread, since 0 * NaN is NaN. So only a gradient that
// goes on to attention is taken. Attention mixes the rows, and then a NaN in one is in all. And
// what comes after attention must make no NaN of its own (`domains.h`).

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Pass/Pass.h>

#include "passes/band.h"
#include "passes/domains.h"
#include "passes/expansion.h"

namespace lazuli::passes {
namespace {

using mlir::Value;
using prim::shapeOf;

bool isAttentionGradient(Operation* op) {
  auto composite = dyn_cast<prim::CompositeOp>(op);
  return composite && composite.getKind() == "attention_backward";
}

/// An op that need only work on some bands of its operands.
struct Narrowing {
  Operation* source;  ///< The update that padded the gradient.
  OperandBands operands;
  std::optional<Band> result;  ///< None if it sums over the rows.
};

class PaddingSinker {
 public:
  explicit PaddingSinker(mlir::Block& block) : block_(block), domains_(block) {}

  void run() {
    llvm::DenseSet<Operation*> sources;
    for (Operation& op : block_) {
      if (std::optional<Narrowing> found = narrowingOf(&op)) narrowings_[&op] = std::move(*found);
      for (Value operand : op.getOperands())
        if (const Narrowing* padded = paddingOf(operand); padded && isAttentionGradient(&op))
          sources.insert(padded->source);
    }
    mlir::OpBuilder builder(block_.getParentOp());
    Emission emission(builder);
    for (Operation& op : block_) {
      auto found = narrowings_.find(&op);
      if (found == narrowings_.end() || !sources.contains(found->second.source)) continue;
      builder.setInsertionPoint(&op);
      emission.location = op.getLoc();
      narrow(&op, found->second);
    }
    prim::eraseDeadOps(block_);
  }

 private:
  const Narrowing* paddingOf(Value value) const {
    auto found = narrowings_.find(value.getDefiningOp());
    return found != narrowings_.end() && found->second.result ? &found->second : nullptr;
  }

  static std::optional<Narrowing> asSource(prim::UpdateOp op) {
    const Shape whole = shapeOf(op), part = shapeOf(op.getSource());
    std::optional<Band> band = Band::ofWindow(whole, part, op.getStarts(), op.getSteps());
    if (!band || !prim::isSplatOf(op.getBase(), 0) || !band->dimIn(whole) ||
        !same(band->narrowed(whole), part) ||
        !llvm::all_of(op.getSteps(), [](Size step) { return step.same(1); }))
      return {};
    return Narrowing{op, {}, band};
  }

  std::optional<Narrowing> narrowingOf(Operation* op) const {
    if (auto update = dyn_cast<prim::UpdateOp>(op)) return asSource(update);
    auto* use = llvm::find_if(op->getOpOperands(),
                              [&](mlir::OpOperand& each) { return paddingOf(each.get()); });
    if (use == op->getOpOperands().end() || !isLinear(op)) return {};
    const Narrowing& padded = *paddingOf(use->get());
    std::optional<Narrowing> found = following(*use, *padded.result, padded.source);
    if (!found) return {};
    for (auto [operand, band] : llvm::zip(op->getOperands(), found->operands)) {
      const Narrowing* own = paddingOf(operand);
      if (own ? own->source != padded.source || !band || !band->same(*own->result)
              : !domains_.isDefined(operand) || (band && !band->dimIn(shapeOf(operand))))
        return {};
    }
    return found;
  }

  /// Whether it makes zeros of the padding of its operands.
  bool isLinear(Operation* op) const {
    if (auto reduce = dyn_cast<prim::ReduceOp>(op)) return reduce.getFunction() == Fn::Add;
    auto map = dyn_cast<prim::MapOp>(op);
    if (!map) return isa<prim::ReshapeOp, prim::TransposeOp, prim::BroadcastOp, prim::MatmulOp>(op);
    auto isZero = [&](Value x) { return paddingOf(x) || prim::isSplatOf(x, 0); };
    switch (map.getFunction()) {
      case Fn::Cast:
      case Fn::Neg:
      case Fn::Mul: return true;
      case Fn::Add:
      case Fn::Sub: return llvm::all_of(map.getInputs(), isZero);
      case Fn::Select: return llvm::all_of(map.getInputs().drop_front(), isZero);
      case Fn::Div: return domains_.isPositive(map.getOperand(1));
      default: return false;
    }
  }

  /// Where the band of one operand lies in the result, and in the other operands.
  static std::optional<Narrowing> following(mlir::OpOperand& use, const Band& band,
                                            Operation* source) {
    Operation* op = use.getOwner();
    const Shape from = shapeOf(use.get()), to = resultShape(op);
    const int64_t dim = band.dimIn(from).value(), rank = std::ssize(from);
    if (auto sum = dyn_cast<prim::ReduceOp>(op); sum && llvm::is_contained(sum.getDims(), dim))
      return Narrowing{source, {band}, {}};
    if (isa<prim::MatmulOp>(op) && dim == rank - 1 - use.getOperandNumber())
      return Narrowing{source,
                       {band.moved(from, shapeOf(op->getOperand(0)), rank - 1),
                        band.moved(from, shapeOf(op->getOperand(1)), rank - 2)},
                       {}};
    auto transpose = dyn_cast<prim::TransposeOp>(op);
    const Band result =
        isa<prim::ReshapeOp>(op) ? band
        : transpose ? band.moved(from, to, inversePermutation(transpose.getDims().vec())[dim])
                    : band.moved(from, to, dim + std::ssize(to) - rank);
    std::optional<OperandBands> operands = bandsBehind(op, result);
    return operands ? std::optional(Narrowing{source, *operands, result}) : std::nullopt;
  }

  void narrow(Operation* op, const Narrowing& narrowing) {
    Value whole = op->getResult(0);
    if (op == narrowing.source) {
      parts_[whole] = mlir::cast<prim::UpdateOp>(op).getSource();
      return;
    }
    const llvm::SmallVector<Value> operands = narrowedOperands(op, narrowing.operands, parts_);
    const Shape shape = shapeOf(whole);
    if (!narrowing.result) return whole.replaceAllUsesWith(resized(op, operands, shape));
    Value part = resized(op, operands, narrowing.result->narrowed(shape));
    Value padded = narrowing.result->padded(part, shape);
    parts_[padded] = part;
    whole.replaceAllUsesWith(padded);
  }

  mlir::Block& block_;
  const Domains domains_;
  llvm::DenseMap<Operation*, Narrowing> narrowings_;
  llvm::DenseMap<Value, Value> parts_;  // what each padded value holds in its band
};

struct SinkPadding : mlir::PassWrapper<SinkPadding, mlir::OperationPass<mlir::func::FuncOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SinkPadding)
  llvm::StringRef getArgument() const override { return "sink-padding"; }
  llvm::StringRef getDescription() const override {
    return "Leave out the rows of a gradient that are zero";
  }

  void runOnOperation() override {
    for (mlir::Block& block : getOperation())
      if (llvm::any_of(llvm::make_pointer_range(block), isAttentionGradient))
        PaddingSinker(block).run();
  }
};

}  // namespace

std::unique_ptr<mlir::Pass> createSinkPadding() { return std::make_unique<SinkPadding>(); }

}  // namespace lazuli::passes
