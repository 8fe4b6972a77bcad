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
#include "targets/calls.h"
#include "targets/checks.h"
#include "targets/integers.h"
#include "targets/kept_ops.h"
#include "targets/symbols.h"
#include "targets/weights.h"

using namespace mlir;

namespace lazuli::targets {
namespace {

constexpr int64_t kFormatVersion = 2;

bool touchesEmptyTensor(Operation* op) {
  auto isEmpty = [](Value value) { return numel(prim::shapeOf(value)).same(0); };
  return llvm::any_of(op->getOperands(), isEmpty) || llvm::any_of(op->getResults(), isEmpty);
}

struct Export : PassWrapper<Export, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Export)
  Export(const Target& target, ExportOptions options)
      : target(target), options(std::move(options)), argument("torch-to-" + target.name) {}
  StringRef getArgument() const override { return argument; }
  StringRef getDescription() const override { return "Export a function in the torch dialect"; }
  void getDependentDialects(DialectRegistry& registry) const override {
    registry.insert<prim::PrimDialect>();
    registerDialects(registry);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    try {
      require(!module.getBody()->empty() && isa<func::FuncOp>(module.getBody()->front()),
              "expected one function, with a body of one block");
      auto function = cast<func::FuncOp>(module.getBody()->front());
      require(function.getBody().hasOneBlock(), "expected one function, with a body of one block");
      for (const std::string& name : inlineCalls(module)) fail("{} has no definition", name);
      liftWeights(function);
      if (target.translate && !lower(function)) return signalPassFailure();
      for (func::FuncOp each : module.getOps<func::FuncOp>()) {
        if (each.isDeclaration()) continue;
        embedWeights(each, target);
        if (target.tidy) target.tidy(each);
      }
      if (target.finish && !run(target.finish)) return signalPassFailure();
      encloseChecks(module);
      if (!target.hasCalls) encloseDefinitions(module);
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
    auto isTaken = [this](Operation* op) {
      if (auto composite = dyn_cast<prim::CompositeOp>(op); composite && composite.isKept())
        return true;
      return op->getNumOperands() > 0 && !touchesEmptyTensor(op) && target.takes(op);
    };
    // Both, so that one error lists all.
    bool admitted = !target.admit || target.admit(function);
    if (!run([&](OpPassManager& passes) {
          passes.addPass(ops::createLowerTorchToPrim(options.checkLines, options.kept));
          passes::addInliningOfComposites(passes, isTaken);
        }) ||
        !admitted || !admitsDataSizes(function))
      return false;
    function.walk([](prim::CompositeOp taken) {
      if (!taken.isKept()) taken.getDefinition().getBlocks().clear();
    });
    if (options.evaluate) foldWeights(function, options.evaluate);
    if (options.keepsIntegers && keepIntegers(function, target) && options.evaluate)
      foldWeights(function, options.evaluate);
    if (target.addChecks) target.addChecks(function);
    hoistChecksOfKeptOps(function);
    return run([&](OpPassManager& pipeline) {
      for (const passes::Expansion* expansion : target.expansions)
        pipeline.addPass(passes::create(*expansion, isTaken));
      pipeline.addPass(createCanonicalizerPass());
      pipeline.addPass(createCSEPass());
    });
  }

  bool translate(func::FuncOp function, const Symbols& symbols, const SizeScope& scope) {
    symbols.record(function, scope);
    func::FuncOp checks = target.hasChecks ? nullptr : outlineChecks(function);
    OpPassManager inlining(func::FuncOp::getOperationName());
    inlining.addPass(passes::createInlineComposites());
    if (checks && failed(runPipeline(inlining, checks))) return false;
    outlineKeptOps(function);
    return llvm::all_of(llvm::to_vector(getOperation().getOps<func::FuncOp>()),
                        [&](func::FuncOp each) {
                          prim::eraseDeadOps(each.front());
                          return target.translate(each);
                        });
  }

  const Target& target;
  ExportOptions options;
  std::string argument;
};

bool belongsTo(const Target& target, Operation* op) {
  return isa<ModuleOp, func::FuncOp, func::CallOp, func::ReturnOp>(op) ||
         llvm::is_contained(target.dialects, op->getName().getDialectNamespace());
}

}  // namespace

const Target kTorch{"torch", {"torch"}, torch_ir::kLiteral.data(), "value"};

void registerDialects(DialectRegistry& registry) {
  registry.insert<arith::ArithDialect, cf::ControlFlowDialect, linalg::LinalgDialect,
                  math::MathDialect, scf::SCFDialect, tensor::TensorDialect, tosa::TosaDialect>();
}

std::unique_ptr<Pass> createExport(const Target& target, ExportOptions options) {
  return std::make_unique<Export>(target, std::move(options));
}

void exportTo(const Target& target, Module& module, const ExportOptions& options) {
  module.transform([&](OpPassManager& passes) { passes.addPass(createExport(target, options)); });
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
