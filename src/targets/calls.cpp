#include "targets/calls.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/IRMapping.h>

#include "ir/attributes.h"
#include "ir/location.h"
#include "support/error.h"
#include "support/limits.h"

using namespace mlir;

namespace lazuli::targets {
namespace {

/// Empty if the op calls nothing.
std::string calleeOf(Operation* op) {
  auto text = [&](StringRef name) {
    if (auto symbol = op->getAttrOfType<FlatSymbolRefAttr>(name)) return symbol.getValue().str();
    auto string = op->getAttrOfType<StringAttr>(name);
    return string ? string.str() : "";
  };
  StringRef kind = op->getName().getStringRef();
  if (kind == "tosa.custom")
    return op->hasAttr(attribute::kDefinition) ? text(attribute::kDefinition)
                                               : text("domain_name") + "::" + text("operator_name");
  return kind == "func.call"               ? text("callee")
         : kind == "stablehlo.composite"   ? text("decomposition")
         : kind == "stablehlo.custom_call" ? text("call_target_name")
                                           : "";
}

class CallInliner {
 public:
  explicit CallInliner(ModuleOp scope) : functions_(scope) {}

  void inlineInto(Operation* root, int depth) {
    std::vector<Operation*> calls;
    root->walk([&](Operation* op) {
      require(++ops_ <= kMostOps, "with its calls, the function has more than {} ops", kMostOps);
      if (!calleeOf(op).empty()) calls.push_back(op);
    });
    for (Operation* call : calls) replace(call, depth);
  }

  std::vector<std::string> undefined;

 private:
  void replace(Operation* call, int depth) {
    std::string name = calleeOf(call), line = lineOf(call->getLoc(), ": ");
    auto callee = functions_.lookup<func::FuncOp>(name);
    if (!callee || callee.isDeclaration()) return undefined.push_back(name);
    require(depth < kDeepestNesting && !callee->isAncestor(call),
            "{}{} calls itself, or calls are nested more than {} deep", line, name,
            kDeepestNesting);
    require(callee.getBody().hasOneBlock() && isa<func::ReturnOp>(callee.front().back()) &&
                llvm::equal(callee.getArgumentTypes(), call->getOperandTypes()) &&
                llvm::equal(callee.getResultTypes(), call->getResultTypes()),
            "{}{} needs the types of its call, and a body of one block", line, name);
    IRMapping copies;
    copies.map(callee.getArguments(), call->getOperands());
    std::vector<Operation*> body;
    for (OpBuilder builder(call); Operation& op : callee.front().without_terminator())
      body.push_back(builder.clone(op, copies));
    for (auto [result, returned] :
         llvm::zip(call->getResults(), callee.front().back().getOperands()))
      result.replaceAllUsesWith(copies.lookup(returned));
    call->erase();
    for (Operation* op : body) inlineInto(op, depth + 1);
  }

  SymbolTable functions_;
  int64_t ops_ = 0;
};

}  // namespace

std::vector<std::string> inlineCalls(ModuleOp module) {
  auto definitions = module.lookupSymbol<ModuleOp>(Module::kDefinitions);
  CallInliner inliner(definitions ? definitions : module);
  inliner.inlineInto(&module.getBody()->front(), 0);
  if (!inliner.undefined.empty()) return inliner.undefined;
  for (Operation& other : llvm::make_early_inc_range(llvm::drop_begin(*module.getBody())))
    if (isa<func::FuncOp>(other) || &other == definitions) other.erase();
  return {};
}

std::vector<std::string> inlineCalls(Module& module) { return inlineCalls(module.op()); }

}  // namespace lazuli::targets
