// Computes only the rows that are read: `(x @ w)[:1]` becomes `x[:1] @ w`. A slice moves up through
// every op whose users all want the same rows of it, as long as that reaches a contraction.

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Pass/Pass.h>

#include "passes/band.h"
#include "passes/expansion.h"

namespace lazuli::passes {
namespace {

using mlir::Value;
using prim::shapeOf;

std::optional<Band> bandOf(prim::SliceOp op) {
  return Band::ofWindow(shapeOf(op.getInput()), shapeOf(op), op.getStarts(), op.getSteps());
}

prim::CompositeOp asCausalAttention(Operation* op) {
  auto attention = dyn_cast<prim::CompositeOp>(op);
  return attention && attention.getKind() == "attention" && attention.flag("causal") ? attention
                                                                                     : nullptr;
}

/// Causal attention knows a query's position by its row. So only the first queries can stay, or the
/// one that sees all keys.
bool keepsPositions(prim::CompositeOp attention, const Band& band) {
  if (!band.extent.same(resultShape(attention).end()[-2])) return false;
  return band.start.same(0) ||
         (band.start + 1).same(shapeOf(attention.inputAs("key")->get()).end()[-2]);
}

class SliceHoister {
 public:
  void run(mlir::Block& block) {
    for (Operation& op : llvm::reverse(block)) findWhatIsRead(&op);
    mlir::OpBuilder builder(block.getParentOp());
    Emission emission(builder);
    for (Operation& op : block) {
      builder.setInsertionPoint(&op);
      emission.location = op.getLoc();
      if (auto behind = narrowable_.find(&op); behind != narrowable_.end())
        narrow(&op, behind->second);
      else if (auto slice = dyn_cast<prim::SliceOp>(op); slice && parts_.contains(slice.getInput()))
        readFromPart(slice);
    }
    prim::eraseDeadOps(block);
  }

 private:
  void findWhatIsRead(Operation* op) {
    const std::optional<Band> wanted =
        op->getNumResults() == 1 ? read_.lookup(op->getResult(0)) : std::nullopt;
    std::optional<OperandBands> bands = wanted ? bandsBehind(op, *wanted) : std::nullopt;
    if (auto attention = asCausalAttention(op); bands && attention)
      if (!keepsPositions(attention, *wanted)) bands.reset();
    if (bands)
      narrowable_[op] = *bands;
    else if (auto slice = dyn_cast<prim::SliceOp>(op))
      bands = {bandOf(slice)};
    else
      bands.emplace(op->getNumOperands());
    for (auto [operand, band] : llvm::zip(op->getOperands(), *bands)) {
      std::optional<Band>& agreed = read_.try_emplace(operand, band).first->second;
      if (agreed && !(band && band->same(*agreed))) agreed.reset();
    }
  }

  void narrow(Operation* op, const OperandBands& bands) {
    if (!isa<prim::MatmulOp, prim::CompositeOp>(op) &&
        llvm::none_of(op->getOperands(), [&](Value each) { return parts_.contains(each); }))
      return;
    const llvm::SmallVector<Value> operands = narrowedOperands(op, bands, parts_);
    const Band band = read_.lookup(op->getResult(0)).value();
    Value part = parts_[op->getResult(0)] = resized(op, operands, band.narrowed(resultShape(op)));
    if (asCausalAttention(op) && !band.start.same(0)) {
      auto attention = part.getDefiningOp<prim::CompositeOp>();
      mlir::NamedAttrList settings = attention.getSettings();
      settings.set("causal", mlir::BoolAttr::get(op->getContext(), false));
      attention.setSettingsAttr(settings.getDictionary(op->getContext()));
    }
  }

  void readFromPart(prim::SliceOp op) {
    Shape starts = op.getStarts();
    starts[bandOf(op).value().dimIn(shapeOf(op.getInput())).value()] = 0;
    op.replaceAllUsesWith(
        toValue(slice(fromValue(parts_[op.getInput()]), starts, shapeOf(op), op.getSteps())));
  }

  /// All that the users of a value read, or none if they read more than one band.
  llvm::DenseMap<Value, std::optional<Band>> read_;
  llvm::DenseMap<Operation*, OperandBands> narrowable_;
  llvm::DenseMap<Value, Value> parts_;
};

struct HoistSlices : mlir::PassWrapper<HoistSlices, mlir::OperationPass<mlir::func::FuncOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(HoistSlices)
  llvm::StringRef getArgument() const override { return "hoist-slices"; }
  llvm::StringRef getDescription() const override { return "Compute only the rows that are read"; }

  void runOnOperation() override {
    for (mlir::Block& block : getOperation()) {
      prim::eraseDeadOps(block);
      SliceHoister().run(block);
    }
  }
};

}  // namespace

std::unique_ptr<mlir::Pass> createHoistSlices() { return std::make_unique<HoistSlices>(); }

}  // namespace lazuli::passes
