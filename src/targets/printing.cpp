#include "targets/printing.h"

#include <mlir/IR/Builders.h>
#include <mlir/IR/BuiltinOps.h>

#include "ir/module.h"

using namespace mlir;

namespace lazuli::targets {

std::string portableText(const Module& module, bool withLocations) {
  // MLIR prints an op generically if it does not know it, so each gets a disguise.
  constexpr llvm::StringLiteral kDisguise = "asot", kOwn = "tosa";
  std::unique_ptr<Module> copy = module.clone();
  copy->op().walk([&](Operation* op) {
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
  return text;
}

}  // namespace lazuli::targets
