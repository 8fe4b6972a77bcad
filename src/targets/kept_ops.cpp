#include "targets/kept_ops.h"

#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/IRMapping.h>

#include <map>

#include "ir/attributes.h"
#include "ir/module.h"

using namespace mlir;

namespace lazuli::targets {

std::string dottedName(prim::CompositeOp kept) {
  auto [library, name] = kept.getKind().split("::");
  return (library + "." + name).str();
}

void hoistChecksOfKeptOps(func::FuncOp function) {
  function.walk([](prim::CompositeOp kept) {
    std::vector<prim::CheckOp> checks;
    kept.walk([&](prim::CheckOp check) { checks.push_back(check); });
    if (checks.empty()) return;
    Block& body = kept.getDefinition().front();
    IRMapping outside;
    outside.map(body.getArguments(), kept.getInputs());
    for (OpBuilder builder(kept); Operation& op : body.without_terminator())
      builder.clone(op, outside);
    for (prim::CheckOp check : checks) check.erase();
  });
}

void outlineKeptOps(func::FuncOp function) {
  SymbolTable table(function->getParentOp());
  std::map<std::string, StringAttr> known;
  function.walk([&](prim::CompositeOp kept) {
    if (kept.getDefinition().empty()) return;
    OwningOpRef<func::FuncOp> definition = func::FuncOp::create(
        kept.getLoc(), dottedName(kept),
        FunctionType::get(kept.getContext(), kept.getOperandTypes(), kept.getResultTypes()));
    definition->getBody().takeBody(kept.getDefinition());
    Operation& last = definition->front().back();
    OpBuilder(&last).create<func::ReturnOp>(last.getLoc(), last.getOperands());
    last.erase();
    definition->setPrivate();
    definition.get()->setAttr(attribute::kOp, kept.getKindAttr());
    definition.get()->setAttr(attribute::kSettings, kept.getSettings());
    std::string text;
    llvm::raw_string_ostream(text) << *definition;
    StringAttr& name = known[text];
    if (!name) name = table.insert(definition.release());
    kept->setAttr(attribute::kDefinition, name);
  });
}

void encloseDefinitions(ModuleOp module) {
  ModuleOp inner;
  for (func::FuncOp each : llvm::make_early_inc_range(module.getOps<func::FuncOp>())) {
    if (!each->hasAttr(attribute::kOp)) continue;
    if (!inner)
      inner = OpBuilder(each).create<ModuleOp>(each.getLoc(), StringRef(Module::kDefinitions));
    each->moveBefore(inner.getBody(), inner.getBody()->end());
  }
}

}  // namespace lazuli::targets
