#include "targets/folding.h"

#include <mlir/IR/IRMapping.h>

#include <cmath>

#include "ir/attributes.h"
#include "passes/expansion.h"
#include "targets/weights.h"

using namespace mlir;

namespace lazuli::targets {
namespace {

int64_t bytesOf(Value value) {
  return numel(prim::shapeOf(value)).example() * int64_t(byteWidth(prim::dtypeOf(value)));
}

/// Finds the last values that follow from weights alone, and makes weights of them.
class WeightFolder {
 public:
  explicit WeightFolder(func::FuncOp function) : function_(function) {
    for (Value argument : function.getArguments())
      if (ElementsAttr elements = carriedBy(argument))
        known_[argument] = {bytesOf(argument), nameOfWeight(elements)};
    for (Operation& op : function.front())
      if (isKnown(&op))
        known_[op.getResult(0)] = inheritedBy(&op);
      else
        llvm::for_each(op.getOperands(), [&](Value operand) { choose(operand); });
  }

  void run(const Evaluator& evaluate) {
    if (chosen_.empty()) return;
    std::vector<Weight> arguments;
    std::string text = outline(arguments);
    for (auto [value, data] : llvm::zip(chosen_, evaluate(text, arguments))) replace(value, data);
    function_.walk([](prim::CheckOp check) {
      if (prim::isSplatOf(check.getCulprit(), lowestInteger(DType::Int64))) check.erase();
    });
    prim::eraseDeadOps(function_.front());
  }

 private:
  struct Origin {
    int64_t room = 0;  ///< The bytes that storing the value would set free.
    std::string name;
  };

  bool isKnown(Operation* op) const {
    return op->getNumResults() == 1 && !op->getNumRegions() && !isa<prim::SizeOp>(op) &&
           isConstant(prim::shapeOf(op->getResult(0))) &&
           llvm::none_of(op->getAttrs(),
                         [](NamedAttribute each) {
                           auto sizes = dyn_cast<prim::SizesAttr>(each.getValue());
                           return sizes && !isConstant(sizes.shape());
                         }) &&
           llvm::all_of(op->getOperands(), [&](Value operand) { return known_.contains(operand); });
  }

  /// The users of a weight share its room, so that a tied one is still stored once. A small result,
  /// such as batch norm's scale, may serve several.
  Origin inheritedBy(Operation* op) const {
    constexpr int64_t kFewBytes = 1 << 16;
    Origin largest;
    for (Value operand : op->getOperands()) {
      Origin origin = known_.at(operand);
      if (isa<BlockArgument>(operand) || origin.room > kFewBytes)
        origin.room /= operand.getNumUses();
      if (origin.room > largest.room) largest = origin;
    }
    return largest;
  }

  void choose(Value value) {
    Operation* op = value.getDefiningOp();
    if (!op || known_.lookup(value).room == 0 || !seen_.insert(value).second) return;
    if (passes::isAbsorbedByMatmuls(value)) return choose(passes::untransposed(value));
    // A target may narrow 64 bits, which it can do for ops and numbers but not for all weights.
    bool isNarrow = byteWidth(prim::dtypeOf(value)) < 8;
    if (prim::rankOf(value) == 0 ? isNarrow || !isFloat(prim::dtypeOf(value))
                                 : isNarrow && bytesOf(value) <= known_.at(value).room)
      chosen_.push_back(value);
    else
      llvm::for_each(op->getOperands(), [&](Value operand) { choose(operand); });
  }

  /// A function that gives the chosen values.
  std::string outline(std::vector<Weight>& arguments) {
    OpBuilder builder(function_.getContext());
    Location nowhere = builder.getUnknownLoc();
    OwningOpRef<func::FuncOp> function =
        func::FuncOp::create(nowhere, "main", builder.getFunctionType({}, {}));
    Block* body = function->addEntryBlock();
    IRMapping copies;
    for (Value argument : function_.getArguments())
      if (ElementsAttr elements = carriedBy(argument); elements && !argument.use_empty()) {
        copies.map(argument, body->addArgument(argument.getType(), nowhere));
        arguments.push_back(readWeight(elements));
      }
    builder.setInsertionPointToEnd(body);
    for (Operation& op : function_.front())
      if (op.getNumResults() == 1 && known_.contains(op.getResult(0))) builder.clone(op, copies);
    auto results = llvm::map_to_vector(chosen_, [&](Value value) { return copies.lookup(value); });
    builder.create<func::ReturnOp>(nowhere, results);
    prim::eraseDeadOps(*body);
    function->setType(
        builder.getFunctionType(body->getArgumentTypes(), ValueRange(results).getTypes()));
    std::string text;
    llvm::raw_string_ostream(text) << *function;
    return text;
  }

  void replace(Value value, const std::shared_ptr<const std::byte>& data) {
    OpBuilder builder(value.getDefiningOp());
    auto type = cast<ShapedType>(value.getType());
    if (type.getRank() == 0 && prim::dtypeOf(value) == DType::Int64) {
      auto number = builder.getI64IntegerAttr(*reinterpret_cast<const int64_t*>(data.get()));
      return value.replaceAllUsesWith(
          builder.create<prim::ConstantOp>(value.getLoc(), type, number));
    }
    value.replaceAllUsesWith(addWeight(function_,
                                       {prim::dtypeOf(value), type.getShape().vec(), data},
                                       known_.at(value).name, value.getLoc()));
  }

  func::FuncOp function_;
  DenseMap<Value, Origin> known_;
  DenseSet<Value> seen_;
  SmallVector<Value> chosen_;
};

/// The weight that an image repeats for each channel. An infinite one would move NaNs if it were
/// folded.
Value finiteChannelWeight(Value image) {
  auto repeat = image.getDefiningOp<prim::BroadcastOp>();
  Value source = repeat ? repeat.getInput() : image;
  if (!carriedBy(source) || !passes::isPerChannel(image)) return {};
  Weight weight = readWeight(carriedBy(source));
  std::span numbers(reinterpret_cast<const float*>(weight.data.get()),
                    weight.bytes() / sizeof(float));
  return llvm::all_of(numbers, [](float number) { return std::isfinite(number); }) ? source
                                                                                   : Value();
}

/// Whether anything has moved into the convolution.
bool absorbScaleAndShift(Operation* convolution) {
  using namespace ops;
  Value filter = convolution->getOperand(1), end = convolution->getResult(0);
  bool isTransposed = isa<prim::ConvGradInputOp>(convolution);
  if (!carriedBy(filter) || !filter.hasOneUse() || prim::dtypeOf(filter) != DType::Float32 ||
      (isTransposed && passes::geometryOf(convolution).groups > 1))
    return false;
  std::vector<std::pair<Fn, Value>> steps;
  while (end.hasOneUse()) {
    auto next = dyn_cast<prim::MapOp>(*end.user_begin());
    if (!next || (next.getFunction() != Fn::Mul && next.getFunction() != Fn::Add)) break;
    Value weight = finiteChannelWeight(next.getOperand(next.getOperand(0) == end));
    if (!weight) break;
    steps.emplace_back(next.getFunction(), weight);
    end = next;
  }
  if (steps.empty() || (steps.size() == 1 && steps[0].first == Fn::Add)) return false;

  OpBuilder builder(convolution);
  Emission emission(builder);
  emission.location = convolution->getLoc();
  int64_t rank = prim::rankOf(end);
  Tensor scale = 1;
  std::optional<Tensor> shift;
  for (auto [fn, weight] : steps) {
    Tensor vector = flat(fromValue(weight));
    if (fn == Fn::Mul) scale = scale * vector;
    if (shift || fn == Fn::Add) shift = shift ? binary(fn, *shift, vector) : vector;
  }
  if (!scale.weak)
    convolution->setOperand(1, toValue(fromValue(filter) * along(scale, isTransposed, rank)));
  builder.setInsertionPointAfter(convolution);
  Tensor result = fromValue(convolution->getResult(0));
  end.replaceAllUsesWith(toValue(shift ? result + along(*shift, 1, rank) : result));
  return true;
}

}  // namespace

void foldWeights(func::FuncOp function, const Evaluator& evaluate) {
  WeightFolder(function).run(evaluate);
  bool hasChanged = false;
  for (Operation& op : function.front())
    if (isa<prim::ConvOp, prim::ConvGradInputOp>(op)) hasChanged |= absorbScaleAndShift(&op);
  prim::eraseDeadOps(function.front());
  if (hasChanged) WeightFolder(function).run(evaluate);
}

}  // namespace lazuli::targets
