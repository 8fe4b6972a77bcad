#include "targets/symbols.h"

#include "ir/attributes.h"
#include "ir/prim.h"
#include "ir/torch.h"
#include "ops/builder/arithmetic.h"
#include "ops/builder/emission.h"

using namespace mlir;

namespace lazuli::targets {
namespace {

/// For a `?` about which nothing is said. All get the same, so that any two may meet in an op.
constexpr int64_t kAnonymousExample = 120;
constexpr int64_t kUnbounded = std::numeric_limits<int32_t>::max();

bool isPrime(int64_t number) {
  for (int64_t factor = 2; factor * factor <= number; ++factor)
    if (number % factor == 0) return false;
  return true;
}

}  // namespace

Symbols::Symbols(func::FuncOp function) {
  MLIRContext* context = function.getContext();
  function.walk([&](Operation* op) {
    seesStorage_ |= torch_ir::schemaName(op).starts_with("aten::as_strided");
  });
  for (BlockArgument argument : function.getArguments()) {
    auto type = dyn_cast<torch_ir::ValueTensorType>(argument.getType());
    if (!type || !ShapedType::isDynamicShape(type.getExtents()) ||
        function.getArgAttr(argument.getArgNumber(), attribute::kBoundSizes))
      continue;
    auto bind = llvm::find_if(argument.getUsers(), [](Operation* user) {
      return torch_ir::is(user, torch_ir::kBindShape);
    });
    AffineMap map;
    Shape operands, shape;
    SmallVector<AffineExpr> values;
    if (bind != argument.user_end()) {
      map = bind->getAttrOfType<AffineMapAttr>("shape_expressions").getValue();
      require(map.getNumResults() == type.getExtents().size(),
              "a symbolic shape has the wrong rank");
      for (Value symbol : bind->getOperands().drop_front()) {
        operands.push_back(declare(symbol.getDefiningOp()));
        values.push_back(getAffineConstantExpr(operands.back().evaluate(examples_), context));
      }
    }
    for (auto [dim, extent] : llvm::enumerate(type.getExtents())) {
      AffineExpr size =
          map ? map.getResult(dim) : getAffineConstantExpr(kAnonymousExample, context);
      auto example = dyn_cast<AffineConstantExpr>(size.replaceSymbols(values));
      require(example && example.getValue() >= 0, "a symbolic shape cannot be worked out");
      // A size such as 2 * s0 is a symbol of its own, since a target could not tell s0 from it.
      auto lone = dyn_cast<AffineSymbolExpr>(size);
      shape.push_back(!ShapedType::isDynamic(extent) ? extent
                      : lone                         ? operands[lone.getPosition()]
                                                     : add(example.getValue()));
    }
    function.setArgAttr(argument.getArgNumber(), attribute::kBoundSizes,
                        prim::SizesAttr::of(context, shape));
  }
}

Size Symbols::add(int64_t example) {
  examples_.push_back(example);
  return Size::symbol(int(examples_.size()) - 1);
}

Size Symbols::declare(Operation* op) {
  require(torch_ir::is(op, torch_ir::kSymbol), "a symbolic shape needs symbols");
  if (auto known = declared_.find(op); known != declared_.end()) return known->second;
  auto read = [&](StringRef name, int64_t otherwise) {
    auto number = op->getAttrOfType<IntegerAttr>(name);
    return number ? std::clamp<int64_t>(number.getValue().sextOrTrunc(64).getSExtValue(), 0,
                                        kUnbounded)
                  : otherwise;
  };
  int64_t low = read("min_val", 0), high = std::max(low, read("max_val", kUnbounded));
  // A prime of its own, so that no sizes are equal by accident.
  int64_t hint = std::clamp(read("hint", 17), low, high), example = std::max<int64_t>(hint, 5);
  while (!isPrime(example) || llvm::is_contained(examples_, example)) ++example;
  Size symbol = declared_[op] = add(example <= high ? example : hint);
  // PyTorch gives 2 as the least of a size that it treats as general.
  if (low > 2) ranges_.push_back({symbol, low, true, false});
  if (high < kUnbounded) ranges_.push_back({symbol, high + 1, true, true});
  return symbol;
}

bool Symbols::matters(const Guard& guard) const {
  // Code for sizes that differ also suits sizes that are equal, unless it depends on strides.
  // `torch.export` makes the same assumption.
  Size margin = guard.answer ? guard.right - guard.left - 1 : guard.left - guard.right;
  if (!guard.isLess)
    return guard.answer || (seesStorage_ && !guard.right.same(0) && !guard.right.same(1));
  if (margin.isIncreasing()) return margin.evaluate(Ints(margin.lastSymbol() + 1, 0)) < 0;
  return margin.example() < kUnbounded;
}

void Symbols::record(func::FuncOp function, std::set<Guard> guards) const {
  OpBuilder builder(function.getContext());
  std::set<int> visible;
  for (unsigned number = 0; number < function.getNumArguments(); ++number) {
    auto bound =
        dyn_cast_or_null<prim::SizesAttr>(function.removeArgAttr(number, attribute::kBoundSizes));
    if (!bound) continue;
    SmallVector<Attribute> sizes;
    for (Size size : bound.shape()) {
      sizes.push_back(builder.getStringAttr(toString(size)));
      visible.insert(size.lastSymbol());
    }
    function.setArgAttr(number, attribute::kSizes, builder.getArrayAttr(sizes));
  }
  std::map<int, prim::BindOp> binds;
  function.walk([&](prim::BindOp bind) { binds[bind.getSymbol()[0].lastSymbol()] = bind; });
  for (const Guard& range : ranges_)
    if (visible.contains(range.left.lastSymbol())) guards.insert(range);
  std::set<std::string> texts;
  for (const Guard& guard : guards) {
    if (!matters(guard)) continue;
    auto bind = binds.find(std::max(guard.left.lastSymbol(), guard.right.lastSymbol()));
    if (bind == binds.end()) {
      texts.insert(toString(guard));
      continue;
    }
    builder.setInsertionPointAfter(bind->second);
    ops::Emission emission(builder);
    emission.location = bind->second.getLoc();
    emission.opName = "a size that depends on the data";
    ops::Tensor holds =
        binary(guard.isLess ? Fn::Lt : Fn::Eq, ops::Tensor(guard.left), guard.right);
    checkAll(holds == guard.answer, 0, "the module was exported for " + toString(guard), false);
  }
  if (!texts.empty())
    function->setAttr(attribute::kGuards,
                      builder.getStrArrayAttr(SmallVector<StringRef>(texts.begin(), texts.end())));
}

}  // namespace lazuli::targets
