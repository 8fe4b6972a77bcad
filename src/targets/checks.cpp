#include "targets/checks.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/BuiltinOps.h>

#include "ir/attributes.h"
#include "ir/prim.h"
#include "ops/builder/dims.h"
#include "ops/builder/emission.h"
#include "support/check_message.h"

using namespace mlir;

namespace lazuli::targets {
namespace {

constexpr llvm::StringLiteral kMessage = "message", kOrigin = "origin", kAboutIndex = "about_index";

/// Replaces checks by the values that they test, and brings those out of their regions.
class CheckHoister {
 public:
  explicit CheckHoister(MLIRContext* context) : builder_(context), emission_(builder_) {}

  /// The values are in the order of `descriptions`.
  SmallVector<Value> hoist(Block& block) {
    SmallVector<Value> culprits;
    for (Operation& op : llvm::make_early_inc_range(block)) {
      if (auto check = dyn_cast<prim::CheckOp>(op)) {
        culprits.push_back(check.getCulprit());
        descriptions.push_back(builder_.getDictionaryAttr(
            {builder_.getNamedAttr(kMessage, check.getMessageAttr()),
             builder_.getNamedAttr(kOrigin, check.getOriginAttr()),
             builder_.getNamedAttr(kAboutIndex, builder_.getBoolAttr(check.getAboutIndex()))}));
        check.erase();
      } else if (isa<prim::IfOp, prim::WhileOp>(op)) {
        llvm::append_range(culprits, isa<prim::IfOp>(op) ? outOfBranches(&op) : outOfLoop(&op));
      }
    }
    return culprits;
  }

  void returnAll(func::FuncOp function, ValueRange culprits) {
    Operation* last = function.front().getTerminator();
    builder_.setInsertionPoint(last);
    auto parts =
        llvm::map_range(culprits, [](Value culprit) { return flat(ops::fromValue(culprit)); });
    last->setOperands(toValue(ops::concat({parts.begin(), parts.end()}, 0)));
    function.removeResAttrsAttr();
    function.setType(
        builder_.getFunctionType(function.getArgumentTypes(), last->getOperandTypes()));
  }

  SmallVector<Attribute> descriptions;

 private:
  SmallVector<Value> passedBefore(Operation* op, size_t count) {
    builder_.setInsertionPoint(op);
    return SmallVector<Value>(
        count, toValue(ops::literal(Size(lowestInteger(DType::Int64)), DType::Int64)));
  }

  static void append(Operation* op, ValueRange values) {
    op->insertOperands(op->getNumOperands(), values);
  }

  SmallVector<Value> outOfBranches(Operation* op) {
    Block &then = op->getRegion(0).front(), &otherwise = op->getRegion(1).front();
    SmallVector<Value> first = hoist(then), second = hoist(otherwise);
    append(&then.back(), first);
    append(&then.back(), passedBefore(&then.back(), second.size()));
    append(&otherwise.back(), passedBefore(&otherwise.back(), first.size()));
    append(&otherwise.back(), second);
    return addResults(op);
  }

  SmallVector<Value> outOfLoop(Operation* op) {
    Block& body = op->getRegion(0).front();
    SmallVector<Value> culprits = hoist(body);
    op->insertOperands(op->getNumResults(), passedBefore(op, culprits.size()));
    builder_.setInsertionPoint(&body.back());
    for (Value culprit : culprits) {
      Value earlier =
          body.insertArgument(body.back().getNumOperands(), culprit.getType(), op->getLoc());
      append(&body.back(), toValue(maximum(ops::fromValue(earlier), ops::fromValue(culprit))));
      // It might never end on the values that stand in for bad ones.
      body.back().setOperand(0, toValue(ops::fromValue(body.back().getOperand(0)) &
                                        (ops::fromValue(culprit) == lowestInteger(DType::Int64))));
    }
    return addResults(op);
  }

  /// Builds the op anew, with a result for all that it now yields. Gives the new ones.
  SmallVector<Value> addResults(Operation* op) {
    OperationState state(op->getLoc(), op->getName());
    state.addOperands(op->getOperands());
    state.addTypes(op->getRegion(0).front().back().getOperandTypes());
    for (Region& region : op->getRegions()) state.addRegion()->takeBody(region);
    ResultRange results = OpBuilder(op).create(state)->getResults();
    unsigned count = op->getNumResults();
    op->replaceAllUsesWith(results.take_front(count));
    op->erase();
    return SmallVector<Value>(results.drop_front(count));
  }

  OpBuilder builder_;
  ops::Emission emission_;
};

}  // namespace

func::FuncOp outlineChecks(func::FuncOp function) {
  if (!function.walk([](prim::CheckOp) { return WalkResult::interrupt(); }).wasInterrupted())
    return nullptr;
  func::FuncOp checks = function.clone();
  function.walk([](prim::CheckOp check) { check.erase(); });
  CheckHoister hoister(function.getContext());
  hoister.returnAll(checks, hoister.hoist(checks.front()));
  checks.setName(Module::kChecks);
  checks.setPrivate();
  checks->removeAttr(attribute::kGuards);
  checks->setAttr(attribute::kChecks, ArrayAttr::get(function.getContext(), hoister.descriptions));
  function->getBlock()->push_back(checks);
  return checks;
}

Checks::Checks(const Module& module) {
  func::FuncOp function = module.function();
  auto all = function->getAttrOfType<ArrayAttr>(attribute::kChecks);
  auto type = dyn_cast_or_null<RankedTensorType>(
      function.getNumResults() == 1 ? function.getResultTypes()[0] : Type());
  require(all && type && type.getShape().vec() == Ints{int64_t(all.size())} &&
              (type.getElementType().isInteger(32) || type.getElementType().isInteger(64)),
          "the function for the checks must give an integer for each of its messages");
  passed_ = lowestInteger(type.getElementType().isInteger(32) ? DType::Int32 : DType::Int64);
  for (Attribute each : all) {
    NamedAttrList fields(dyn_cast<DictionaryAttr>(each));
    auto message = dyn_cast_or_null<StringAttr>(fields.get(kMessage));
    auto origin = dyn_cast_or_null<IntegerAttr>(fields.get(kOrigin));
    auto aboutIndex = dyn_cast_or_null<BoolAttr>(fields.get(kAboutIndex));
    require(message && origin && aboutIndex, "the description of a check is malformed");
    errors_.emplace_back(message.str(), origin.getValue().getLimitedValue(INT32_MAX),
                         aboutIndex.getValue());
  }
}

void Checks::raise(std::span<const int64_t> culprits) const {
  for (auto [error, culprit] : llvm::zip(errors_, culprits)) {
    if (culprit == passed_) continue;
    std::string message = withCulprit(error.what(), std::to_string(culprit));
    if (error.origin == kUnknownOrigin) throw Error(message);
    throw CheckError(message, error.origin, error.aboutIndex);
  }
}

void encloseChecks(ModuleOp module) {
  auto checks = module.lookupSymbol<func::FuncOp>(Module::kChecks);
  if (!checks || !checks->hasAttr(attribute::kChecks) || &module.getBody()->front() == checks)
    return;
  auto inner = OpBuilder(checks).create<ModuleOp>(checks.getLoc(), StringRef(Module::kChecks));
  checks->moveBefore(inner.getBody(), inner.getBody()->end());
  checks.setName("main");
}

std::unique_ptr<Module> splitOffChecks(Module& module) {
  auto checksIn = [](Module& outer) { return outer.op().lookupSymbol<ModuleOp>(Module::kChecks); };
  if (!checksIn(module)) return nullptr;
  std::unique_ptr<Module> checks = module.clone();
  checksIn(module).erase();
  func::FuncOp main = checks->function();
  ModuleOp inner = checksIn(*checks);
  auto function = cast<func::FuncOp>(inner->getRegion(0).front().front());
  require(function.getArgumentTypes() == main.getArgumentTypes(),
          "the function for the checks must take the arguments of the first");
  function->moveBefore(main);
  function.setPublic();
  while (Operation* other = function->getNextNode()) other->erase();
  return checks;
}

}  // namespace lazuli::targets
