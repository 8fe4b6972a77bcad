#include "targets/check/lower.h"

#include <mlir/Conversion/AffineToStandard/AffineToStandard.h>
#include <mlir/Conversion/ArithToLLVM/ArithToLLVM.h>
#include <mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h>
#include <mlir/Conversion/FuncToLLVM/ConvertFuncToLLVMPass.h>
#include <mlir/Conversion/IndexToLLVM/IndexToLLVM.h>
#include <mlir/Conversion/MathToLLVM/MathToLLVM.h>
#include <mlir/Conversion/MathToLibm/MathToLibm.h>
#include <mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h>
#include <mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h>
#include <mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h>
#include <mlir/Conversion/TosaToArith/TosaToArith.h>
#include <mlir/Conversion/TosaToLinalg/TosaToLinalg.h>
#include <mlir/Conversion/TosaToSCF/TosaToSCF.h>
#include <mlir/Conversion/TosaToTensor/TosaToTensor.h>
#include <mlir/Conversion/UBToLLVM/UBToLLVM.h>
#include <mlir/Dialect/Arith/Transforms/BufferViewFlowOpInterfaceImpl.h>
#include <mlir/Dialect/Arith/Transforms/BufferizableOpInterfaceImpl.h>
#include <mlir/Dialect/Arith/Transforms/Passes.h>
#include <mlir/Dialect/Bufferization/IR/Bufferization.h>
#include <mlir/Dialect/Bufferization/Transforms/FuncBufferizableOpInterfaceImpl.h>
#include <mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h>
#include <mlir/Dialect/Bufferization/Transforms/OneShotModuleBufferize.h>
#include <mlir/Dialect/ControlFlow/IR/ControlFlowOps.h>
#include <mlir/Dialect/Linalg/Passes.h>
#include <mlir/Dialect/Linalg/Transforms/AllInterfaces.h>
#include <mlir/Dialect/Linalg/Utils/Utils.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/MemRef/Transforms/Passes.h>
#include <mlir/Dialect/SCF/Transforms/BufferizableOpInterfaceImpl.h>
#include <mlir/Dialect/Tensor/IR/TensorInferTypeOpInterfaceImpl.h>
#include <mlir/Dialect/Tensor/Transforms/BufferizableOpInterfaceImpl.h>
#include <mlir/Dialect/Tensor/Transforms/SubsetInsertionOpInterfaceImpl.h>
#include <mlir/Dialect/Tosa/Transforms/Passes.h>
#include <mlir/Pass/PassManager.h>
#include <mlir/Transforms/Passes.h>
#include <mlir/Transforms/WalkPatternRewriteDriver.h>

#include "ir/prim.h"
#include "targets/target.h"

using namespace mlir;

namespace lazuli::upstream {
namespace {

/// MLIR's passes for these patterns give up on nested loops, and on integers.
void applyPatterns(Operation* root, void (*populate)(RewritePatternSet&)) {
  root->getContext()->loadDialect<arith::ArithDialect, scf::SCFDialect, tensor::TensorDialect>();
  RewritePatternSet patterns(root->getContext());
  populate(patterns);
  walkAndApplyPatterns(root, std::move(patterns));
}

void decomposeSoftmax(func::FuncOp function) {
  function.getContext()->loadDialect<math::MathDialect, tensor::TensorDialect>();
  function.walk([](linalg::SoftmaxOp op) {
    IRRewriter rewriter(op);
    if (auto parts = op.decomposeOperation(rewriter); succeeded(parts))
      rewriter.replaceOp(op, *parts);
  });
}

struct Bufferize : PassWrapper<Bufferize, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Bufferize)
  void getDependentDialects(DialectRegistry& registry) const override {
    registry.insert<bufferization::BufferizationDialect, linalg::LinalgDialect,
                    memref::MemRefDialect, scf::SCFDialect>();
  }

  void runOnOperation() override {
    bufferization::OneShotBufferizationOptions options;
    options.bufferizeFunctionBoundaries = options.allowReturnAllocsFromLoops = true;
    options.setFunctionBoundaryTypeConversion(bufferization::LayoutMapOption::IdentityLayoutMap);
    // `memref.copy` would need MLIR's runtime library.
    options.memCpyFn = [](OpBuilder& builder, Location at, Value from, Value to) {
      return success(linalg::makeMemRefCopyOp(builder, at, from, to) != nullptr);
    };
    bufferization::BufferizationState state;
    if (failed(bufferization::runOneShotModuleBufferize(getOperation(), options, state)))
      signalPassFailure();
  }
};

/// MLIR's own lowering of an assertion would abort the process.
std::vector<std::string> lowerAssertions(func::FuncOp function) {
  OpBuilder builder(function);
  auto failure = builder.create<func::FuncOp>(function.getLoc(), kFailure,
                                              builder.getFunctionType(builder.getI64Type(), {}));
  failure.setPrivate();
  std::vector<std::string> messages;
  function.walk([&](cf::AssertOp op) {
    OpBuilder otherwise = OpBuilder(op)
                              .create<scf::IfOp>(op.getLoc(), op.getArg(), /*withElseRegion=*/true)
                              .getElseBodyBuilder();
    Value number = otherwise.create<arith::ConstantOp>(
        op.getLoc(), builder.getI64IntegerAttr(std::ssize(messages)));
    otherwise.create<func::CallOp>(op.getLoc(), failure, number);
    messages.push_back(op.getMsg().str());
    op.erase();
  });
  return messages;
}

}  // namespace

void registerDialects(DialectRegistry& registry) {
  targets::registerDialects(registry);
  arith::registerBufferizableOpInterfaceExternalModels(registry);
  arith::registerBufferViewFlowOpInterfaceExternalModels(registry);
  bufferization::func_ext::registerBufferizableOpInterfaceExternalModels(registry);
  linalg::registerAllDialectInterfaceImplementations(registry);
  scf::registerBufferizableOpInterfaceExternalModels(registry);
  tensor::registerBufferizableOpInterfaceExternalModels(registry);
  tensor::registerInferTypeOpInterfaceExternalModels(registry);
  tensor::registerSubsetOpInterfaceExternalModels(registry);
}

std::vector<std::string> lowerToLlvm(Module& module) {
  func::FuncOp function = module.function();
  Builder builder(function);
  if (&targets::targetOf(module) == &targets::kTosa) {
    applyPatterns(function,
                  [](RewritePatternSet& all) { tosa::populateTosaToSCFConversionPatterns(&all); });
    applyPatterns(function, [](RewritePatternSet& all) {
      tosa::populateTosaDecomposeTransposeConv(all.getContext(), all);
    });
    module.transform([](OpPassManager& passes) {
      passes.addNestedPass<func::FuncOp>(
          tosa::createTosaToLinalgNamed({.preferConv2DKernelLayoutHWCF = true}));
      passes.addNestedPass<func::FuncOp>(tosa::createTosaToLinalg());
    });
    startFromInfinity(function);
    module.transform([](OpPassManager& passes) {
      passes.addPass(createTosaToArithPass({.includeApplyRescale = true}));
      passes.addPass(createTosaToTensorPass());
    });
    prim::eraseDeadOps(function.front());
  }
  decomposeSoftmax(function);
  fillLargeSplats(function);
  module.transform(
      [](OpPassManager& passes) { passes.addPass(createLinalgGeneralizeNamedOpsPass()); });
  arrangeLoops(function);

  module.op()->setAttrs(builder.getDictionaryAttr({}));
  function->setDiscardableAttrs(
      builder.getNamedAttr("llvm.emit_c_interface", builder.getUnitAttr()));
  function.setName(kEntry);
  function.setPublic();
  function.removeResAttrsAttr();
  function.setAllArgAttrs(SmallVector<DictionaryAttr>(
      function.getNumArguments(), builder.getDictionaryAttr(builder.getNamedAttr(
                                      "bufferization.writable", builder.getBoolAttr(false)))));
  module.transform([](OpPassManager& passes) {
    passes.addPass(std::make_unique<Bufferize>());
    passes.addPass(createCanonicalizerPass());
  });
  freeBuffers(function);
  lowerDynamicExpansions(function);
  std::vector<std::string> messages = lowerAssertions(function);
  outlineOps(function);
  applyPatterns(module.op(),
                [](RewritePatternSet& all) { populateMathToLibmConversionPatterns(all); });

  module.transform([](OpPassManager& passes) {
    passes.addPass(createConvertLinalgToLoopsPass());
    passes.addPass(memref::createExpandStridedMetadataPass());
    passes.addPass(createLowerAffinePass());
    passes.addPass(arith::createArithExpandOpsPass());
    passes.addPass(createSCFToControlFlowPass());

    passes.addPass(createConvertMathToLLVMPass());
    passes.addPass(createFinalizeMemRefToLLVMConversionPass({.useGenericFunctions = true}));
    passes.addPass(createConvertFuncToLLVMPass());
    passes.addPass(createArithToLLVMConversionPass());
    passes.addPass(createConvertControlFlowToLLVMPass());
    passes.addPass(createConvertIndexToLLVMPass());
    passes.addPass(createUBToLLVMConversionPass());
    passes.addPass(createReconcileUnrealizedCastsPass());
  });
  return messages;
}

}  // namespace lazuli::upstream
