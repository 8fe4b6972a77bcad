#include "ops/lower.h"
#include "ir/location.h"

#include <llvm/ADT/ScopeExit.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/Pass/Pass.h>

#include "ir/attributes.h"
#include "ir/prim.h"
#include "ir/size_arithmetic.h"
#include "ir/torch.h"
#include "ops/builder/emission.h"
#include "ops/define.h"
#include "ops/kept.h"
#include "support/check_message.h"

using namespace mlir;

namespace lazuli::ops {
namespace {

/// Stands for each size that depends on the data while a module is exported.
constexpr int64_t kDataSizeExample = 7;

/// Ends the lowering of a function, which is to return this size instead of its results.
struct Probe {
  Tensor count;
};

Operand constantOf(Operation* op) {
  Attribute value = op->getAttr("value");
  if (auto flag = dyn_cast_or_null<BoolAttr>(value)) return Tensor(flag.getValue());
  if (auto integer = dyn_cast_or_null<IntegerAttr>(value))
    return Tensor(integer.getValue().sextOrTrunc(64).getSExtValue());
  if (auto real = dyn_cast_or_null<FloatAttr>(value)) return Tensor(real.getValueAsDouble());
  auto text = dyn_cast_or_null<StringAttr>(value);
  if (!text) return {};
  if (!llvm::any_of(op->getResultTypes(), llvm::IsaPred<torch_ir::IntType>))
    return Operand(text.str());
  std::optional<Size> size = Size::parse(text.getValue());
  require(size.has_value(), "holds a malformed size");
  return Tensor(*size);
}

void checkDeclaredType(const Operand& result, Type declared) {
  auto type = dyn_cast<torch_ir::ValueTensorType>(declared);
  if (!type) return;
  const Tensor* tensor = result.tensor();
  require(tensor, "gives no tensor where one is declared");
  auto agrees = [](int64_t extent, Size size) {
    return ShapedType::isDynamic(extent) || size == extent;
  };
  require(torchDTypeOfElement(type.getElement()) == tensor->dtype &&
              std::ranges::equal(type.getExtents(), tensor->shape, agrees),
          "gives {} of shape {}, which is not the declared type", tensor->dtype, tensor->shape);
}

/// A formula that is known to be a number, such as the length of `x[i : i + 3]`, becomes that one.
void takeDeclaredSizes(Operand& result, Type declared) {
  auto type = dyn_cast<torch_ir::ValueTensorType>(declared);
  if (!type) return;
  Tensor& tensor = *result.tensor();
  Shape shape = tensor.shape;
  for (auto [size, extent] : llvm::zip(shape, type.getExtents()))
    if (!ShapedType::isDynamic(extent)) size = extent;
  if (same(shape, tensor.shape)) return;
  Tensor::Layout layout = tensor.layout;
  (tensor = reshape(tensor, shape)).layout = layout;
}

/// As the counts for `x[mask]` and `y[mask]` are. It looks only a few ops back.
bool areComputedAlike(Value a, Value b, int depth = 12) {
  if (a == b) return true;
  Operation *first = a.getDefiningOp(), *second = b.getDefiningOp();
  return depth && first && second && first->getName() == second->getName() &&
         first->getNumResults() == 1 && !first->getNumRegions() && a.getType() == b.getType() &&
         first->getAttrDictionary() == second->getAttrDictionary() &&
         std::equal(first->operand_begin(), first->operand_end(), second->operand_begin(),
                    second->operand_end(),
                    [&](Value x, Value y) { return areComputedAlike(x, y, depth - 1); });
}

class FunctionLowering {
 public:
  FunctionLowering(func::FuncOp function, CheckLines checkLines, const KeptOps& kept)
      : function_(function),
        checkLines_(checkLines),
        kept_(kept),
        builder_(function.getContext()),
        emission_(builder_) {
    builder_.setInsertionPointToEnd(block_.get());
    emission_.sizeOfData = [this](const Tensor& count, bool mayBeNegative) {
      return sizeOfData(count, mayBeNegative);
    };
  }

  LogicalResult run() {
    SmallVector<Value> results;
    try {
      require(function_.getBody().hasOneBlock(), "needs a body of one block");
      for (BlockArgument argument : function_.getArguments())
        values_[argument] = addArgument(argument);
      for (const Tensor& result : lowerBlock(function_.front()))
        results.push_back(giveResult(result, results.size()));
    } catch (const Probe& probe) {
      results = {toValue(probe.count)};
      function_->setAttr(attribute::kProbe, builder_.getUnitAttr());
      function_.removeResAttrsAttr();
    } catch (const Error& error) {
      return failed_ ? failure() : emitError(function_.getLoc(), error.what());
    }
    if (failed_) return failure();
    builder_.create<func::ReturnOp>(function_.getLoc(), results);
    prim::eraseDeadOps(*block_);
    if (key_ && key_.use_empty()) block_->eraseArgument(std::exchange(key_, {}).getArgNumber());
    SmallVector<DictionaryAttr> attributes;
    function_.getAllArgAttrs(attributes);
    if (key_)
      attributes.push_back(builder_.getDictionaryAttr(
          builder_.getNamedAttr(attribute::kKey, builder_.getBoolAttr(true))));
    replaceBody(function_, std::move(block_));
    function_.setAllArgAttrs(attributes);
    return success();
  }

 private:
  Tensor takeArgument(Shape shape, DType dtype) {
    if (isComplex(dtype)) {
      function_.setArgAttr(block_->getNumArguments(), attribute::kComplex,
                           builder_.getBoolAttr(true));
      shape.push_back(2);
      return fromPairs(takeArgument(shape, partType(dtype)));
    }
    return fromValue(block_->addArgument(prim::tensorType(builder_.getContext(), shape, dtype),
                                         function_.getLoc()));
  }

  /// A tensor's `?` is a new symbol, unless its sizes are bound. A number becomes a tensor.
  Tensor addArgument(BlockArgument argument) {
    Type type = argument.getType();
    unsigned number = argument.getArgNumber();
    auto bound = function_.getArgAttrOfType<prim::SizesAttr>(number, attribute::kBoundSizes);
    auto declared = dyn_cast<torch_ir::ValueTensorType>(type);
    if (!declared) {
      require(isa<torch_ir::RealType, torch_ir::IntType, torch_ir::BoolType>(type),
              "the function takes only tensors and numbers");
      Tensor scalar = takeArgument({}, isa<torch_ir::RealType>(type)   ? DType::Float64
                                       : isa<torch_ir::BoolType>(type) ? DType::Bool
                                                                       : DType::Int64);
      scalar.weak = true;
      if (auto hint = function_.getArgAttrOfType<IntegerAttr>(number, attribute::kHint))
        hints_.emplace_back(toValue(scalar), hint.getValue().sextOrTrunc(64).getSExtValue());
      return bound && bound.getSizes().size() == 1 ? Tensor(bound.shape()[0]) : scalar;
    }
    Shape shape = bound ? bound.shape() : Shape();
    DType dtype = torchDTypeOfElement(declared.getElement()).value();
    for (int64_t extent : bound ? ArrayRef<int64_t>() : declared.getExtents())
      shape.push_back(ShapedType::isDynamic(extent) ? Size::symbol(symbols_++) : extent);
    requireValid(shape);
    checkDeclaredType(Tensor(shape, dtype), type);
    if (auto given = function_.getArgAttrOfType<prim::SizesAttr>(number, attribute::kWindow)) {
      Shape window = given.shape();
      require(window.size() == shape.size() + 2, "a window needs a stride for each dimension");
      return call("aten::as_strided",
                  {takeArgument({window[0]}, dtype), sizes(shape),
                   sizes({window.begin() + 2, window.end()}), Tensor(window[1])})[0];
    }
    Ints order = orderIn(function_.getArgAttr(number, attribute::kOrder), shape.size());
    return inOrder(
        transpose(takeArgument(permuted(shape, order), dtype), inversePermutation(order)), order);
  }

  static Ints orderIn(Attribute attribute, size_t rank) {
    auto given = dyn_cast_or_null<DenseI64ArrayAttr>(attribute);
    Ints order = given ? given.asArrayRef().vec() : range(0, int64_t(rank));
    require(isPermutation(order, rank), "an order needs each dimension once");
    return order;
  }

  Value giveResult(const Tensor& result, size_t number) {
    Tensor ordered = transpose(
        result, orderIn(function_.getResultAttr(number, attribute::kOrder), result.rank()));
    if (!isComplex(result.dtype)) return toValue(ordered);
    function_.setResultAttr(number, attribute::kComplex, builder_.getBoolAttr(true));
    return toValue(toPairs(ordered));
  }

  /// What the block's last op gives. An op that fails is reported, and the rest are still tried.
  Tensors lowerBlock(Block& block) {
    for (Operation& op : llvm::drop_end(block)) {
      try {
        lower(&op);
      } catch (const Error& error) {
        emitError(op.getLoc(), error.what());
        failed_ = true;
      }
      for (Value result : op.getResults())
        if (failed_ && !values_.contains(result)) standIn(result);
    }
    Tensors results;
    for (Value value : block.back().getOperands()) {
      Operand operand = values_.lookup(value);
      require(operand.tensor(), "only tensors and numbers can be returned");
      results.push_back(*operand.tensor());
    }
    return results;
  }

  void standIn(Value value) {
    auto type = dyn_cast<torch_ir::ValueTensorType>(value.getType());
    if (type && !ShapedType::isDynamicShape(type.getExtents()))
      values_[value] =
          full(toShape(type.getExtents().vec()), 0, *torchDTypeOfElement(type.getElement()));
  }

  void lower(Operation* op) {
    std::string name = torch_ir::schemaName(op);
    const OpDefinition* definition = findOp(name);
    require(definition || isStructural(op) || hasOwnDefinition(op) || kept_.contains(name),
            "unsupported op {}", name);
    Operand::List operands, results;
    for (Value operand : op->getOperands()) {
      require(failed_ || values_.contains(operand), "{} uses a value before it is made", name);
      if (!values_.contains(operand)) return;
      operands.push_back(values_.lookup(operand));
    }
    emission_.location = NameLoc::get(builder_.getStringAttr(name), op->getLoc());
    emission_.opName = escapeBraces(checkLines_ == CheckLines::Full    ? lineOf(op->getLoc(), ": ")
                                    : checkLines_ == CheckLines::Short ? shortLineOf(op->getLoc())
                                                                       : "") +
                       name;
    if (definition) SizeScope::setOrigin(definition->name);
    auto endOrigin = llvm::make_scope_exit([] { SizeScope::setOrigin({}); });
    try {
      results = isStructural(op) ? buildStructural(op, std::move(operands))
                                 : buildCall(op, name, definition, std::move(operands));
      require(results.size() == op->getNumResults(), "has {} results", results.size());
      for (auto [value, result] : llvm::zip(op->getResults(), results))
        if (!value.use_empty()) {
          checkDeclaredType(result, value.getType());
          takeDeclaredSizes(result, value.getType());
        }
    } catch (const Error& error) {
      if (failed_ && op->getNumRegions()) return;
      fail("{}: {}", name, error.what());
    }
    for (auto [value, result] : llvm::zip(op->getResults(), results))
      values_[value] = std::move(result);
    if (op->getBlock() == &function_.front() &&
        llvm::any_of(op->getResultTypes(), llvm::IsaPred<torch_ir::ValueTensorType>))
      ++emission_.origin;
  }

  static bool hasOwnDefinition(Operation* op) {
    return torch_ir::is(op, torch_ir::kOperator) && op->getNumRegions() == 1 &&
           op->getRegion(0).hasOneBlock() && !op->getRegion(0).front().empty();
  }

  Operand::List buildCall(Operation* op, const std::string& name, const OpDefinition* definition,
                          Operand::List operands) {
    if (std::optional<Tensor> row = accessRowAtCounter(op, name, operands)) return {*row};
    auto define = [&](Operand::List arguments) {
      return hasOwnDefinition(op) ? lowerDefinition(op->getRegion(0).front(), arguments)
                                  : (*definition)(withKeys(*definition, std::move(arguments)));
    };
    auto names = kept_.find(name);
    if (names == kept_.end()) return define(std::move(operands));
    if (!definition && !hasOwnDefinition(op)) return keep(op, names->second, operands, nullptr);
    return keep(op, names->second, operands, define);
  }

  Operand::List lowerDefinition(Block& body, const Operand::List& arguments) {
    Tensors tensors;
    for (const Operand& argument : arguments)
      forEachTensor(argument, [&](const Tensor& tensor) {
        if (!tensor.weak) tensors.push_back(tensor);
      });
    require(tensors.size() == body.getNumArguments(), "its definition takes other tensors");
    for (auto [inner, tensor] : llvm::zip(body.getArguments(), tensors)) values_[inner] = tensor;
    Tensors results = lowerBlock(body);
    return {results.begin(), results.end()};
  }

  /// `x[i]` or `x[i] = row`, in a loop over the rows of `x`. Elsewhere an index must be a size.
  std::optional<Tensor> accessRowAtCounter(Operation* op, const std::string& name,
                                           const Operand::List& operands) {
    bool writes = name == "aten::select_scatter";
    if ((!writes && name != "aten::select.int") || operands.size() != 3U + writes ||
        !counters_.contains(op->getOperands().back()))
      return {};
    Tensor x = Reader<Tensor>::read(operands[0]), turn = *operands.back().tensor();
    require(Reader<int64_t>::read(operands.end()[-2]) == 0 &&
                x.size(0) >= counters_.at(op->getOperands().back()),
            "a loop's counter can pick only rows, of a tensor that has one for each turn");
    return writes ? withRowAt(x, turn, Reader<Tensor>::read(operands[1])) : rowAt(x, turn);
  }

  Operand::List buildLoop(Operation* op, const Operand::List& operands) {
    Block& body = op->getRegion(0).front();
    Value counter = body.getArgument(0);
    Size count = Reader<Size>::read(operands[0]);
    auto seenAs = [](Value value, Tensor tensor) {
      tensor.weak = !isa<torch_ir::ValueTensorType>(value.getType());
      return tensor;
    };
    auto turn = [&](const Tensor& number, const Tensors& now) {
      values_[counter] = seenAs(counter, number);
      for (auto [argument, tensor] : llvm::drop_begin(llvm::zip(body.getArguments(), now)))
        values_[argument] = seenAs(argument, tensor);
      return lowerBlock(body);
    };
    Tensors state{Reader<Scalar>::read(operands[1]).to(DType::Bool)};
    llvm::append_range(state, llvm::map_range(llvm::drop_begin(operands, 2), Reader<Tensor>::read));
    counters_[counter] = count;
    auto leave = llvm::make_scope_exit([&] { counters_.erase(counter); });
    state = count.same(INT64_MAX) && counter.use_empty()
                ? loop(state, [&](const Tensors& now) { return turn(0, now); })
                : countedLoop(count, state, turn);
    // Each turn would draw the same.
    require(!key_ || !llvm::is_contained(builder_.getBlock()->back().getOperands(), key_),
            "a loop cannot draw random numbers");
    Operand::List results;
    for (auto [result, tensor] : llvm::zip(op->getResults(), llvm::drop_begin(state)))
      results.emplace_back(seenAs(result, tensor));
    return results;
  }

  static bool isStructural(Operation* op) {
    using namespace torch_ir;
    return op->getName().getStringRef().starts_with(kConstantPrefix) ||
           llvm::any_of(ArrayRef{kListConstruct, kListUnpack, kSymbol, kBindShape, kStaticCast,
                                 kAssert, kIf, kLoop},
                        [&](StringRef name) { return is(op, name); });
  }

  Operand::List buildStructural(Operation* op, Operand::List operands) {
    using namespace torch_ir;
    if (is(op, kListConstruct)) return {Operand(std::move(operands))};
    if (is(op, kStaticCast)) return operands;
    if (is(op, kSymbol) || is(op, kBindShape)) return Operand::List(op->getNumResults());
    if (is(op, kListUnpack)) {
      require(operands.size() == 1 && operands[0].list(), "takes one list");
      return *operands[0].list();
    }
    if (is(op, kAssert)) {
      operands.emplace_back(op->getAttrOfType<StringAttr>("message").str());
      return (*findOp("aten::_assert_scalar"))(std::move(operands));
    }
    if (is(op, kLoop)) return buildLoop(op, operands);
    if (!is(op, kIf)) return {constantOf(op)};
    auto body = [&](int region) {
      return [this, op, region] { return lowerBlock(op->getRegion(region).front()); };
    };
    Tensors results = branch(Reader<Scalar>::read(operands[0]), body(0), body(1));
    return {results.begin(), results.end()};
  }

  /// Each random op that has no key of its own gets a different one, derived from the function's.
  Operand::List withKeys(const OpDefinition& definition, Operand::List operands) {
    for (auto [i, parameter] : llvm::enumerate(definition.parameters)) {
      if (parameter.kind != Parameter::Key) continue;
      if (i == operands.size()) operands.emplace_back();
      if (i > operands.size() || !operands[i].isNone()) continue;
      if (!key_) key_ = cast<BlockArgument>(toValue(takeArgument({}, DType::Int64)));
      operands[i] = fromValue(key_) ^ int32_t(uint32_t(++keys_) * 0x9e3779b9U);
    }
    return operands;
  }

  Size sizeOfData(const Tensor& count, bool mayBeNegative) {
    require(builder_.getBlock() == block_.get(),
            "a size in a branch or a loop cannot depend on the data");
    Value value = toValue(count);
    for (const auto& [earlier, size] : dataSizes_)
      if (areComputedAlike(value, earlier)) return size;
    size_t number = dataSizes_.size();
    if (auto given = function_->getAttrOfType<prim::SizesAttr>(attribute::kDataSizes)) {
      if (number >= given.getSizes().size()) throw Probe{count};
      return dataSizes_.emplace_back(value, given.shape()[number]).second;
    }
    std::optional<double> computed =
        prim::evaluateOnSizes(value, std::mem_fn(&Size::example), hints_);
    int64_t example = computed ? int64_t(*computed) : kDataSizeExample + 4 * int64_t(number);
    if (!mayBeNegative) checkAll(count >= 0, count, "a size cannot be {}", false);
    Size symbol = SizeScope::newSymbol(example, mayBeNegative ? Size::Range() : Size::Range{0})
                      .value_or(Size::symbol(symbols_++));
    builder_.create<prim::BindOp>(emission_.location, value, Shape{symbol});
    return dataSizes_.emplace_back(value, symbol).second;
  }

  func::FuncOp function_;
  CheckLines checkLines_;
  const KeptOps& kept_;
  bool failed_ = false;
  OpBuilder builder_;
  Emission emission_;
  std::unique_ptr<Block> block_ = std::make_unique<Block>();
  DenseMap<Value, Operand> values_;
  /// The counters of the loops that are being lowered, with their most turns.
  DenseMap<Value, Size> counters_;
  std::vector<std::pair<Value, Size>> dataSizes_;
  std::vector<std::pair<Value, int64_t>> hints_;
  BlockArgument key_;
  int symbols_ = 0, keys_ = 0;
};

struct LowerTorchToPrim : PassWrapper<LowerTorchToPrim, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LowerTorchToPrim)
  LowerTorchToPrim(CheckLines checkLines, KeptOps kept)
      : checkLines(checkLines), kept(std::move(kept)) {}
  StringRef getArgument() const override { return "lower-torch-to-prim"; }
  StringRef getDescription() const override { return "Restate ATen ops as primitives"; }
  void getDependentDialects(DialectRegistry& registry) const override {
    registry.insert<prim::PrimDialect>();
  }

  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (failed(FunctionLowering(function, checkLines, kept).run())) signalPassFailure();
  }

  CheckLines checkLines;
  KeptOps kept;
};

}  // namespace

std::unique_ptr<Pass> createLowerTorchToPrim(CheckLines checkLines, KeptOps kept) {
  return std::make_unique<LowerTorchToPrim>(checkLines, std::move(kept));
}

}  // namespace lazuli::ops
