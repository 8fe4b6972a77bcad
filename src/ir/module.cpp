#include "ir/module.h"
#include "ir/attributes.h"
#include "ir/ir_limits.h"
#include "ir/location.h"
#include "ir/source.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/SourceMgr.h>
#include <mlir/Bytecode/BytecodeWriter.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Parser/Parser.h>
#include <mlir/Pass/PassManager.h>

#include "ir/prim.h"
#include "ir/torch.h"

using namespace mlir;

namespace lazuli {
namespace {

bool isPlainFunction(Operation& op) {
  auto function = dyn_cast<func::FuncOp>(op);
  return function && function.getBody().hasOneBlock() && !function.front().empty() &&
         isa<func::ReturnOp>(function.front().back());
}

bool isOnlyCalled(Operation& op) {
  if (auto inner = dyn_cast<ModuleOp>(op))
    return inner.getName() == StringRef(Module::kChecks)
               ? llvm::hasSingleElement(inner.getOps()) && isPlainFunction(inner.getBody()->front())
               : inner.getName() == StringRef(Module::kDefinitions);
  return isa<func::FuncOp>(op);
}

/// It is the only function, the only public one, or `@main`.
void putEntryFirst(ModuleOp module, const std::string& name) {
  auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
  if (functions.size() > 1) llvm::erase_if(functions, [](auto each) { return !each.isPublic(); });
  if (functions.size() > 1) {
    auto main = llvm::find_if(functions, [](auto each) { return each.getName() == "main"; });
    require(main != functions.end(), "{}both @{} and @{} are public, and none is called @main",
            lineOf(functions[1].getLoc(), ": "), functions[0].getName().str(),
            functions[1].getName().str());
    functions = {*main};
  }
  require(!functions.empty() && isPlainFunction(*functions[0]),
          "{}: expected one function, with a body of one block", name);
  if (functions[0] != &module.getBody()->front())
    functions[0]->moveBefore(&module.getBody()->front());
  for (Operation& op : llvm::drop_begin(*module.getBody()))
    require(isOnlyCalled(op), "{}expected one function and those that it calls, not {}",
            lineOf(op.getLoc(), ": "), op.getName().getStringRef().str());
}

}  // namespace

void registerDialects(DialectRegistry& registry) {
  registry.insert<func::FuncDialect, torch_ir::TorchDialect, prim::PrimDialect>();
}

struct Module::Context {
  explicit Context(void (*moreDialects)(DialectRegistry&)) {
    DialectRegistry registry;
    registerDialects(registry);
    mlir.appendDialectRegistry(registry);
    mlir.loadAllAvailableDialects();
    if (moreDialects) moreDialects(registry);
    mlir.appendDialectRegistry(registry);
    mlir.allowUnregisteredDialects();  // StableHLO is one
    mlir.getDiagEngine().registerHandler([this](Diagnostic& diagnostic) { note(diagnostic); });
  }

  void note(Diagnostic& diagnostic) {
    if (diagnostic.getSeverity() != DiagnosticSeverity::Error) return;
    std::string line = lineOf(diagnostic.getLocation(), ": ");
    if (auto named = dyn_cast<NameLoc>(diagnostic.getLocation())) {
      std::string name = named.getName().str();
      if (name.find("::") != name.npos) line += name + ": ";
    }
    llvm::append_range(culprits, namesIn(diagnostic.getLocation()));
    line += diagnostic.str();
    if (!llvm::is_contained(lines, line)) lines.push_back(line);
  }

  void throwUnless(bool succeeded) {
    Refusal refusal(llvm::join(std::exchange(lines, {}), "\n"), std::exchange(culprits, {}));
    if (!succeeded) throw Refusal(refusal);
  }

  MLIRContext mlir{MLIRContext::Threading::DISABLED};
  std::vector<std::string> lines, culprits;
};

struct Module::Contents : OwningOpRef<ModuleOp> {};

Module::Module(std::shared_ptr<Context> context) : context_(std::move(context)) {}

Module::Module(void (*moreDialects)(DialectRegistry&))
    : Module(std::make_shared<Context>(moreDialects)) {
  contents_.reset(new Contents{ModuleOp::create(UnknownLoc::get(&context_->mlir))});
}

Module::~Module() = default;

void Module::parse(std::string_view source, const std::string& name) {
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(prepareSource(source, name), {});
  auto parsed =
      parseSourceFile<ModuleOp>(sources, ParserConfig(&context_->mlir, /*verifyAfterParse=*/false));
  context_->throwUnless(bool(parsed));
  requireWithinLimits(parsed->getOperation(), source.size());
  context_->throwUnless(succeeded(verify(*parsed)));
  putEntryFirst(*parsed, name);
  contents_.reset(new Contents{std::move(parsed)});
}

std::unique_ptr<Module> Module::clone() const {
  std::unique_ptr<Module> copy(new Module(context_));
  copy->contents_.reset(new Contents{op().clone()});
  copy->isFromFile = isFromFile;
  return copy;
}

ModuleOp Module::op() const { return contents_->get(); }

func::FuncOp Module::function() const { return *op().getOps<func::FuncOp>().begin(); }

std::string Module::text(bool withLocations) const {
  std::string text;
  llvm::raw_string_ostream stream(text);
  op().print(stream, OpPrintingFlags().enableDebugInfo(withLocations).assumeVerified());
  return text;
}

bool Module::showsLocations() const { return op()->hasAttr(attribute::kLocations); }

std::string Module::bytecode() const {
  std::unique_ptr<Module> copy = clone();
  // Locations name the files of the machine that exported it.
  if (!showsLocations()) {
    Location nowhere = UnknownLoc::get(&context_->mlir);
    copy->op().walk([&](Operation* op) { op->setLoc(nowhere); });
    copy->op().walk([&](Block* block) {
      for (BlockArgument argument : block->getArguments()) argument.setLoc(nowhere);
    });
  }
  std::string bytes;
  llvm::raw_string_ostream stream(bytes);
  context_->throwUnless(succeeded(writeBytecodeToFile(copy->op(), stream)));
  return bytes;
}

std::optional<std::string> Module::textAttribute(const std::string& name) const {
  auto text = op()->getAttrOfType<StringAttr>(name);
  return text ? std::optional(text.str()) : std::nullopt;
}

void Module::setTextAttribute(const std::string& name, const std::optional<std::string>& text) {
  if (text)
    op()->setAttr(name, StringAttr::get(&context_->mlir, *text));
  else
    op()->removeAttr(name);
}

void Module::transform(const std::function<void(OpPassManager&)>& populate) {
  PassManager manager(&context_->mlir, ModuleOp::getOperationName(),
                      OpPassManager::Nesting::Implicit);
  populate(manager);
  context_->throwUnless(succeeded(manager.run(op())));
}

}  // namespace lazuli
