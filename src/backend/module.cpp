#include "backend/module.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/Parser/Parser.h>
#include <mlir/Pass/PassManager.h>

#include "ir/prim.h"
#include "ir/torch.h"

using namespace mlir;

namespace lazuli {

void registerDialects(DialectRegistry& registry) {
  registry.insert<func::FuncDialect, torch_ir::TorchDialect, prim::PrimDialect>();
}

struct Module::State {
  State() {
    DialectRegistry registry;
    registerDialects(registry);
    context.appendDialectRegistry(registry);
    context.loadAllAvailableDialects();
    context.getDiagEngine().registerHandler([this](Diagnostic& diagnostic) {
      if (auto at = dyn_cast<FileLineColLoc>(diagnostic.getLocation()))
        diagnostics += std::format("{}:{}: ", at.getFilename().str(), at.getLine());
      diagnostics += diagnostic.str() + "\n";
    });
  }

  void throwUnless(bool succeeded) {
    std::string text = std::exchange(diagnostics, {});
    if (!succeeded) throw Error(text);
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  OwningOpRef<ModuleOp> module;
  std::string diagnostics;
};

Module::Module() : state_(std::make_unique<State>()) {
  state_->module = ModuleOp::create(UnknownLoc::get(&state_->context));
}

Module::Module(const std::string& text) : state_(std::make_unique<State>()) {
  state_->module = parseSourceString<ModuleOp>(text, &state_->context);
  state_->throwUnless(bool(state_->module));
}

Module::~Module() = default;

ModuleOp Module::op() const { return *state_->module; }

std::string Module::text(bool withLocations) const {
  std::string text;
  llvm::raw_string_ostream stream(text);
  op().print(stream, OpPrintingFlags().enableDebugInfo(withLocations).assumeVerified());
  return text;
}

void Module::transform(const std::function<void(OpPassManager&)>& populate) {
  PassManager manager(&state_->context, ModuleOp::getOperationName(),
                      OpPassManager::Nesting::Implicit);
  populate(manager);
  state_->throwUnless(succeeded(manager.run(op())));
}

}  // namespace lazuli
