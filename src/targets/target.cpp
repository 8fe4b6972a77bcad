#include "targets/target.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/ControlFlow/IR/ControlFlow.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/Dialect/Tosa/IR/TosaOps.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassManager.h>
#include <mlir/Transforms/Passes.h>

#include "ir/attributes.h"
#include "ir/module.h"
#include "ir/prim.h"
#include "ir/size_arithmetic.h"
#include "ir/torch.h"
#include "targets/checks.h"
#include "targets/symbols.h"
#include "targets/weights.h"

using namespace mlir;

namespace lazuli::targets {
namespace {

constexpr int64_t kFormatVersion = 2;

struct Export : PassWrapper<Export, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Export)
  Export(const Target& target, ops::CheckLines checkLines)
      : target(target), checkLines(checkLines), argument("torch-to-" + target.name) {}
  StringRef getArgument() const override { return argument; }
  StringRef getDescription() const override { return "Export a function in the torch dialect"; }
  void getDependentDialects(DialectRegistry& registry) const override {
    registry.insert<prim::PrimDialect>();
    registerDialects(registry);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    try {
      auto functions = module.getOps<func::FuncOp>();
      require(llvm::hasSingleElement(functions) && (*functions.begin()).getBody().hasOneBlock(),
              "expected one function, with a body of one block");
      func::FuncOp function = *functions.begin();
      liftWeights(function);
      if (target.translate && !lower(function)) return signalPassFailure();
      for (func::FuncOp each : module.getOps<func::FuncOp>()) embedWeights(each, target);
      if (target.finish && !run(target.finish)) return signalPassFailure();
      encloseChecks(module);
    } catch (const Error& error) {
      emitError(module.getLoc(), error.what());
      return signalPassFailure();
    }
    Builder builder(module);
    module->setAttrs(
        {builder.getNamedAttr(attribute::kFormat, builder.getI64IntegerAttr(kFormatVersion)),
         builder.getNamedAttr(attribute::kTarget, builder.getStringAttr(target.name))});
  }

  bool run(function_ref<void(OpPassManager&)> populate) {
    OpPassManager pipeline(ModuleOp::getOperationName(), OpPassManager::Nesting::Implicit);
    populate(pipeline);
    return succeeded(runPipeline(pipeline, getOperation()));
  }

  /// Before the expansions, which would unroll such a size's example.
  bool admitsDataSizes(func::FuncOp function) const {
    bool admitted = true;
    for (prim::BindOp bind : function.getOps<prim::BindOp>())
      if (target.withoutDataSizes &&
          !prim::evaluateOnSizes(bind.getCount(), std::mem_fn(&Size::example))) {
        emitError(bind.getLoc(), target.withoutDataSizes);
        admitted = false;
      }
    return admitted;
  }

  bool lower(func::FuncOp function) {
    if (!run([](OpPassManager& passes) { passes.addPass(ops::createReturnMutations()); }))
      return false;
    Symbols symbols(function);
    // Sizes that are equal by accident in the user's example would have to stay equal.
    if (Ints examples = symbols.genericExamples(); examples != symbols.hints()) {
      OwningOpRef<func::FuncOp> original = function.clone();
      SizeScope scope(examples, symbols.ranges());
      if (triesQuietly(function) && symbols.admitsHints(scope.guards()))
        return translate(function, symbols, scope);
      function.getBody().takeBody(original->getBody());
      function->setAttrs(original.get()->getAttrDictionary());
    }
    SizeScope scope(symbols.hints(), symbols.ranges());
    return toPrimitives(function) && translate(function, symbols, scope);
  }

  bool triesQuietly(func::FuncOp function) {
    ScopedDiagnosticHandler quiet(&getContext(), [](Diagnostic&) { return success(); });
    return toPrimitives(function);
  }

  /// Leaves only those that the target has.
  bool toPrimitives(func::FuncOp function) {
    // Both, so that one error lists all.
    bool admitted = !target.admit || target.admit(function);
    if (!run([&](OpPassManager& passes) {
          passes.addPass(ops::createLowerTorchToPrim(checkLines));
          passes.addPass(passes::createInlineComposites());
          passes.addPass(passes::create(passes::kWidenOperands));
          passes.addPass(createCSEPass());
          passes.addPass(createCanonicalizerPass());
        }) ||
        !admitted || !admitsDataSizes(function))
      return false;
    if (target.addChecks) target.addChecks(function);
    return run([&](OpPassManager& pipeline) {
      for (const passes::Expansion* expansion : target.expansions)
        pipeline.addPass(passes::create(*expansion));
      pipeline.addPass(createCanonicalizerPass());
      pipeline.addPass(createCSEPass());
    });
  }

  bool translate(func::FuncOp function, const Symbols& symbols, const SizeScope& scope) {
    symbols.record(function, scope);
    if (!target.hasChecks) outlineChecks(function);
    return llvm::all_of(getOperation().getOps<func::FuncOp>(), [&](func::FuncOp each) {
      prim::eraseDeadOps(each.front());
      return target.translate(each);
    });
  }

  const Target& target;
  ops::CheckLines checkLines;
  std::string argument;
};

bool belongsTo(const Target& target, Operation* op) {
  return isa<ModuleOp, func::FuncOp, func::ReturnOp>(op) ||
         llvm::is_contained(target.dialects, op->getName().getDialectNamespace());
}

}  // namespace

const Target kTorch{"torch", {"torch"}, torch_ir::kLiteral.data(), "value"};

void registerDialects(DialectRegistry& registry) {
  registry.insert<arith::ArithDialect, cf::ControlFlowDialect, linalg::LinalgDialect,
                  math::MathDialect, scf::SCFDialect, tensor::TensorDialect, tosa::TosaDialect>();
}

std::unique_ptr<Pass> createExport(const Target& target, ops::CheckLines checkLines) {
  return std::make_unique<Export>(target, checkLines);
}

void exportTo(const Target& target, Module& module) {
  module.transform([&](OpPassManager& passes) { passes.addPass(createExport(target)); });
}

const Target& targetNamed(std::string_view name) {
  for (const Target* target : kTargets)
    if (target->name == name) return *target;
  fail("unknown target '{}'; the targets are torch, linalg, tosa and stablehlo", name);
}

int64_t formatOf(const Module& module) {
  Attribute given = module.op()->getAttr(attribute::kFormat);
  if (!given) return 0;
  auto version = dyn_cast<IntegerAttr>(given);
  auto number = version ? int64_t(version.getValue().getLimitedValue(INT32_MAX)) : 0;
  require(number >= 1 && number <= kFormatVersion,
          "the module's format is none of the versions 1 to {} that this Lazuli reads; upgrade it",
          kFormatVersion);
  return number;
}

const Target& targetOf(const Module& module) {
  formatOf(module);
  const Target* found = &kLinalg;
  if (llvm::any_of(module.function().getArgumentTypes(),
                   [](Type type) { return isa<torch_ir::TorchDialect>(type.getDialect()); }))
    found = &kTorch;
  module.op().walk([&](Operation* op) {
    for (const Target* target : kTargets)
      if (op->getName().getDialectNamespace() == target->dialects[0]) found = target;
  });
  if (auto name = module.op()->getAttrOfType<StringAttr>(attribute::kTarget))
    found = &targetNamed(name.str());
  Operation* foreign = nullptr;
  module.op().walk(
      [&](Operation* op) { foreign = foreign || belongsTo(*found, op) ? foreign : op; });
  if (foreign)
    fail("a {} module cannot hold the op {}", found->name, foreign->getName().getStringRef().str());
  return *found;
}

}  // namespace lazuli::targets
