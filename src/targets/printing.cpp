#include "targets/printing.h"

#include <mlir/IR/AsmState.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/BuiltinOps.h>

#include "ir/module.h"
#include "ir/torch.h"
#include "ir/tosa_spelling.h"
#include "targets/torch_spelling.h"

using namespace mlir;

namespace lazuli::targets {
namespace {

void spellAsOperator(Operation* op) {
  OperationState state(op->getLoc(), torch_ir::kOperator, op->getOperands(), op->getResultTypes(),
                       op->getAttrs());
  state.attributes.set("name", op->getName().getIdentifier());
  op->replaceAllUsesWith(OpBuilder(op).create(state));
  op->erase();
}

/// MLIR's versions disagree on how bools are packed in hexadecimal, so they are spelled out.
void spellOutBools(ModuleOp module, std::string& text) {
  auto printed = [&](Attribute attribute, OpPrintingFlags flags) {
    std::string spelling;
    llvm::raw_string_ostream stream(spelling);
    AsmState state(module.getContext(), flags);
    attribute.print(stream, state, /*elideType=*/false);
    return spelling;
  };
  DenseSet<Attribute> seen;
  module.walk([&](Operation* op) {
    for (NamedAttribute each : op->getAttrDictionary()) {
      auto bools = dyn_cast<DenseIntElementsAttr>(each.getValue());
      if (!bools || !bools.getElementType().isInteger(1) || !seen.insert(bools).second) continue;
      std::string packed = printed(bools, {}),
                  plain = printed(bools, OpPrintingFlags().printLargeElementsAttrWithHex(-1));
      for (size_t at = 0; packed != plain && (at = text.find(packed, at)) != text.npos;)
        text.replace(at, packed.size(), plain);
    }
  });
}

}  // namespace

std::string portableText(const Module& module, bool withLocations) {
  // MLIR prints an op generically if it does not know it, so each gets a disguise.
  constexpr llvm::StringLiteral kDisguise = "asot", kOwn = "tosa";
  std::unique_ptr<Module> copy = module.clone();
  copy->op().walk([&](Operation* op) {
    if (op->getName().getDialectNamespace() == "torch" && !op->getNumRegions() &&
        !torch_ir::is(op, torch_ir::kOperator) && isUnknownToTorchMlir(torch_ir::schemaName(op)))
      return spellAsOperator(op);
    if (op->getName().getDialectNamespace() != kOwn) return;
    NamedAttrList attributes(op->getAttrDictionary());
    // This is the default, and later versions spell it otherwise.
    if (attributes.get("nan_mode") == StringAttr::get(op->getContext(), "PROPAGATE"))
      attributes.erase("nan_mode");
    OperationState state(op->getLoc(), (kDisguise + "." + op->getName().stripDialect()).str(),
                         op->getOperands(), op->getResultTypes(), attributes.getAttrs());
    for (Region& region : op->getRegions()) state.addRegion()->takeBody(region);
    op->replaceAllUsesWith(OpBuilder(op).create(state));
    op->erase();
  });
  std::string text = copy->text(withLocations), opening = ("\"" + kDisguise + ".").str();
  for (size_t at = text.find(opening); at != text.npos; at = text.find(opening, at + 1))
    if (size_t end = text.find('"', at + 1); text[end + 1] == '(') llvm::copy(kOwn, &text[at + 1]);
  spellOutBools(copy->op(), text);
  std::optional<std::string> respelled = respellTosa(text, TosaSpelling::OfLaterMlir);
  return std::move(respelled ? *respelled : text);
}

}  // namespace lazuli::targets
