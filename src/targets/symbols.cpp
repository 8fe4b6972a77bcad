#include "targets/symbols.h"

#include <llvm/ADT/StringExtras.h>

#include "ir/attributes.h"
#include "ir/prim.h"
#include "ir/torch.h"
#include "ops/builder/arithmetic.h"
#include "ops/builder/emission.h"
#include "support/check_message.h"
#include "support/limits.h"

using namespace mlir;

namespace lazuli::targets {
namespace {

/// For a `?` about which nothing is said. All get the same, so that any two may meet in an op.
constexpr int64_t kAnonymousExample = 120;
constexpr Size::Range kAnySize{0, double(kMostElements)};

bool isPrime(int64_t number) {
  for (int64_t factor = 2; factor * factor <= number; ++factor)
    if (number % factor == 0) return false;
  return true;
}

std::vector<std::string> symbolNames(func::FuncOp function) {
  std::vector<std::string> names;
  for (unsigned number = 0; number < function.getNumArguments(); ++number) {
    auto name = function.getArgAttrOfType<StringAttr>(number, attribute::kName);
    Shape sizes = parseEach<Size>(function.getArgAttr(number, attribute::kSizes));
    for (auto [dim, size] : llvm::enumerate(sizes)) {
      int symbol = size.lastSymbol();
      names.resize(std::max<size_t>(names.size(), symbol + 1));
      if (symbol >= 0 && names[symbol].empty())
        names[symbol] =
            std::format("{}.shape[{}]", name ? name.str() : std::format("arg{}", number), dim);
    }
  }
  return names;
}

}  // namespace

SizeRules sizeRulesOf(func::FuncOp function) {
  return {parseEach<Condition>(function->getAttr(attribute::kGuards)), symbolNames(function)};
}

Symbols::Symbols(func::FuncOp function)
    : given_(parseEach<Condition>(function->getAttr(attribute::kGuards))) {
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
        values.push_back(getAffineConstantExpr(operands.back().evaluate(hints_), context));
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
                                                     : add(example.getValue(), kAnySize));
      if (ShapedType::isDynamic(extent) && !lone) anonymous_.insert(shape.back().lastSymbol());
    }
    function.setArgAttr(argument.getArgNumber(), attribute::kBoundSizes,
                        prim::SizesAttr::of(context, shape));
  }
}

Size Symbols::add(int64_t hint, Size::Range range) {
  hints_.push_back(hint);
  ranges_.push_back(range);
  return Size::symbol(int(hints_.size()) - 1);
}

Size Symbols::declare(Operation* op) {
  require(torch_ir::is(op, torch_ir::kSymbol), "a symbolic shape needs symbols");
  if (auto known = declared_.find(op); known != declared_.end()) return known->second;
  auto read = [&](StringRef name, int64_t otherwise) {
    auto number = op->getAttrOfType<IntegerAttr>(name);
    return number ? std::clamp<int64_t>(number.getValue().sextOrTrunc(64).getSExtValue(), 0,
                                        kMostElements)
                  : otherwise;
  };
  int64_t low = read("min_val", 0), high = std::max(low, read("max_val", kMostElements));
  int64_t hint = std::clamp(read("hint", 17), low, high);
  // PyTorch gives 2 as the least of a size that it treats as general.
  return declared_[op] = add(hint, {double(low == 2 ? 0 : low), double(high)});
}

Ints Symbols::genericExamples() const {
  constexpr int64_t kLeast = 5, kMostTries = 100, kLargest = 1 << 30;
  Ints examples = hints_;
  for (int symbol = 0; symbol < std::ssize(examples); ++symbol) {
    if (anonymous_.contains(symbol) || hints_[symbol] > kLargest) continue;
    Ints tried = examples;
    int64_t first = std::max(hints_[symbol], kLeast);
    for (int64_t value = first; value < first + kMostTries && double(value) <= ranges_[symbol].high;
         ++value) {
      if (!isPrime(value) || llvm::is_contained(ArrayRef(examples).take_front(symbol), value))
        continue;
      tried[symbol] = value;
      if (llvm::all_of(given_, [&](const Condition& each) { return each.holds(tried); })) {
        examples = tried;
        break;
      }
    }
  }
  return examples;
}

bool Symbols::matters(const Guard& guard) const {
  // Code for sizes that differ also suits sizes that are equal, unless it depends on strides.
  // `torch.export` makes the same assumption. An empty tensor is another matter.
  bool isUnequal = !guard.isLess && !guard.answer;
  if (isUnequal && !guard.right.same(0) && (!seesStorage_ || guard.right.same(1))) return false;
  return !guard.followsFromRanges();
}

bool Symbols::admitsHints(const std::set<Guard>& guards) const {
  return llvm::all_of(guards, [&](const Guard& guard) {
    return guard.lastSymbol() >= std::ssize(hints_) || !matters(guard) ||
           Condition{{guard}}.holds(hints_);
  });
}

void Symbols::record(func::FuncOp function, const SizeScope& scope) const {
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

  // The user's own come first, so that a refusal quotes those.
  llvm::SetVector<Attribute> texts;
  auto keep = [&](const Guard& guard) { texts.insert(builder.getStringAttr(toString(guard))); };
  for (auto [number, range] : llvm::enumerate(ranges_)) {
    if (!visible.contains(int(number))) continue;
    if (range.low > 0) keep({Size::symbol(int(number)), int64_t(range.low), true, false});
    if (range.high < kAnySize.high)
      keep({Size::symbol(int(number)), int64_t(range.high) + 1, true, true});
  }
  if (auto given = function->getAttrOfType<ArrayAttr>(attribute::kGuards))
    for (auto [text, condition] : llvm::zip(given, given_))
      if (llvm::none_of(condition.alternatives, std::mem_fn(&Guard::followsFromRanges)))
        texts.insert(text);

  std::map<int, prim::BindOp> binds;
  function.walk([&](prim::BindOp bind) { binds[bind.getSymbol()[0].lastSymbol()] = bind; });
  // By their text, since a set has them by address.
  std::map<std::string, Guard> guards;
  for (const Guard& guard : scope.guards())
    if (matters(guard)) guards.emplace(toString(guard), guard);
  for (const auto& [text, guard] : guards) {
    auto bind = binds.find(guard.lastSymbol());
    if (bind == binds.end()) {
      keep(guard);
      continue;
    }
    builder.setInsertionPointAfter(bind->second);
    ops::Emission emission(builder);
    emission.location = bind->second.getLoc();
    emission.opName = "the module cannot take these inputs";
    ops::Tensor holds =
        binary(guard.isLess ? Fn::Lt : Fn::Eq, ops::Tensor(guard.left), guard.right);
    checkAll(holds == guard.answer, 0,
             escapeBraces("it needs " + guard.inPython(symbolNames(function))), false);
  }
  function->removeAttr(attribute::kGuards);
  if (!texts.empty())
    function->setAttr(attribute::kGuards, builder.getArrayAttr(texts.getArrayRef()));
}

}  // namespace lazuli::targets
