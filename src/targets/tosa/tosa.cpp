// TOSA 1.0, in the profiles PRO-INT and PRO-FP with the extension for control flow, at level 8K.

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Tosa/IR/TosaOps.h>
#include <mlir/Dialect/Tosa/Transforms/Passes.h>
#include <mlir/Pass/PassManager.h>

#include "ir/attributes.h"
#include "ir/torch.h"
#include "passes/expansion.h"
#include "targets/target.h"
#include "targets/tosa/images.h"
#include "targets/tosa/narrow_moves.h"
#include "targets/tosa/overflow.h"
#include "targets/tosa/weight_layouts.h"

using namespace mlir;

namespace lazuli::targets {
namespace {

using prim::dtypeOf;
using prim::rankOf;

/// An element of a vector that is simple arithmetic on a count, such as the positions of a resize.
std::optional<double> elementOfSequence(Value vector, int64_t index) {
  if (std::optional<prim::Number> number = prim::splatOf(vector))
    return std::visit([](auto known) { return double(known); }, *number);
  if (vector.getDefiningOp<prim::IotaOp>()) return double(index);
  auto op = vector.getDefiningOp<prim::MapOp>();
  if (!op || !isFloat(dtypeOf(op)) || isHalf(dtypeOf(op))) return {};
  std::optional<double> a = elementOfSequence(op.getOperand(0), index), b = a;
  if (a && op.getNumOperands() > 1) b = elementOfSequence(op.getOperand(1), index);
  Fn fn = op.getFunction();
  if (!b || (fn != Fn::Cast && fn != Fn::Add && fn != Fn::Sub && fn != Fn::Mul)) return {};
  double result = fn == Fn::Add ? *a + *b : fn == Fn::Sub ? *a - *b : fn == Fn::Mul ? *a * *b : *a;
  return dtypeOf(op) == DType::Float32 ? float(result) : result;
}

/// The order of a reshape's result for which no element of its input moves, if there is one.
std::optional<Ints> orderAfterReshape(const Shape& from, Ints order, const Shape& to) {
  std::erase_if(order, [&](int64_t dim) { return from[dim] == 1; });
  std::vector<ReshapeGroup> groups = reshapeGroups(from, to);
  Ints result;
  for (auto next = order.begin(); next != order.end();) {
    auto group = llvm::find_if(groups, [&](const ReshapeGroup& each) {
      return std::ranges::mismatch(each.from, std::ranges::subrange(next, order.end())).in1 ==
             each.from.end();
    });
    if (group == groups.end()) return {};
    llvm::append_range(result, group->to);
    next += std::ssize(group->from);
  }
  for (int64_t dim = 0; dim < std::ssize(to); ++dim)
    if (to[dim] == 1) result.insert(result.begin() + dim, dim);
  return result;
}

class TosaTranslator : public TosaImages {
 public:
  using TosaImages::TosaImages;

  static bool takes(Operation* op) {
    if (prim::sumsInt8InInt32(op)) return true;
    auto composite = dyn_cast<prim::CompositeOp>(op);
    if (composite &&
        llvm::is_contained({"sigmoid", "silu", "argmax", "argmin"}, composite.getKind()))
      return isFloat(dtypeOf(op->getOperand(0)));
    return TosaImages::takes(op);
  }

 private:
  RankedTensorType outerTypeOf(Value value) override {
    DType dtype = dtypeOf(value);
    bool isNarrow = category(dtype) == 1 && byteWidth(dtype) < 4;
    return isNarrow ? typeOf(value).clone(builder_.getIntegerType(8 * byteWidth(dtype)))
                    : typeOf(value);
  }

  Value enter(Value original, Value argument) override {
    Item x = cast({argument, extentsOf(original)}, typeOf(original).getElementType());
    return (dtypeOf(original) == DType::UInt8 ? wrap(x, DType::UInt8) : x).value;
  }

  Value leave(Value original) override {
    return shaped(cast(whole(original), outerTypeOf(original).getElementType()));
  }

  Operation* callKept(prim::CompositeOp op, StringAttr definition, ValueRange inputs,
                      TypeRange results) override {
    auto [library, name] = op.getKind().split("::");
    std::string settings;
    llvm::raw_string_ostream(settings) << op.getSettings();
    Operation* custom = create("tosa.custom", inputs, results,
                               {{"domain_name", builder_.getStringAttr(library)},
                                {"operator_name", builder_.getStringAttr(name)},
                                {"implementation_attrs", builder_.getStringAttr(settings)}});
    if (definition) custom->setAttr(attribute::kDefinition, definition);
    return custom;
  }

  Values translate(Operation* op) override {
    if (biasAdditionOf(op)) return {};  // it is built with that
    if (isa<prim::IfOp, prim::WhileOp>(op)) return control(op);
    Placed result =
        llvm::TypeSwitch<Operation*, Placed>(op)
            .Case<prim::ConstantOp, prim::IotaOp, prim::MatmulOp, prim::TakeOp, prim::PutOp>(
                [&](auto typed) { return Placed{build(typed), plainOrder(typed)}; })
            .Case<prim::MapOp, prim::ReduceOp, prim::ReshapeOp, prim::BroadcastOp,
                  prim::TransposeOp, prim::SliceOp, prim::ReverseOp, prim::PadOp, prim::ConcatOp,
                  prim::CompositeOp>([&](auto typed) { return build(typed); })
            .Case<prim::ConvOp, prim::ConvGradInputOp>([&](auto) { return convolution(op); })
            .Default([](Operation* other) -> Placed {
              fail("TOSA has no {}", other->getName().getStringRef().str());
            });
    remember(op->getResult(0), result);
    return {result.item.value};
  }

  Item build(prim::ConstantOp op) {
    prim::Number number = *prim::splatOf(op);
    if (auto* integer = std::get_if<int64_t>(&number)) {
      if (isIntegerInfinity(*integer))
        *integer = *integer < 0 ? INT32_MIN + (*integer - INT64_MIN) : INT32_MAX;
      require(*integer == int32_t(*integer), "TOSA has no integers of 64 bits, which {} needs",
              *integer);
    }
    return constant(number, typeOf(op).getElementType(), 0);
  }

  Item build(prim::IotaOp op) {
    constexpr int64_t kLongestLiteral = 1024;
    auto counting = [&](int64_t count, int64_t step) {
      SmallVector<int32_t> numbers;
      for (int64_t i = 0; i < count; ++i) numbers.push_back(int32_t(i * step));
      return emit("const", {}, {count}, builder_.getI32Type(),
                  {{"values", builder_.getI32TensorAttr(numbers)}})
          .value;
    };
    int64_t length = extentsOf(op)[0], rows = (length - 1) / kLongestLiteral + 1;
    if (rows == 1) return {counting(length, 1), {length}};
    Item grid = elementwise("add", {{counting(rows, kLongestLiteral), {rows, 1}},
                                    {counting(kLongestLiteral, 1), {1, kLongestLiteral}}});
    return slice({grid.value, {rows * kLongestLiteral}}, {0}, {length});
  }

  Placed build(prim::MapOp op) {
    if (Operation* first = op.getOperand(0).getDefiningOp(); biasAdditionOf(first) == op)
      return convolution(first);
    // What an op works out in float64 is exact here, if it needs no data.
    if (dtypeOf(op.getOperand(0)) == DType::Float64 && dtypeOf(op) == DType::Float32 &&
        rankOf(op) == 1 && elementOfSequence(op, 0)) {
      auto numbers = llvm::map_to_vector(
          range(0, extentsOf(op)[0]), [&](int64_t i) { return float(*elementOfSequence(op, i)); });
      return {emit("const", {}, extentsOf(op), builder_.getF32Type(),
                   {{"values", DenseElementsAttr::get(typeOf(op), ArrayRef(numbers))}}),
              {0}};
    }
    if (std::optional<prim::Number> count = prim::splatOf(op.getInputs().back());
        count && op.getFunction() == Fn::Shl)
      require(std::get<int64_t>(*count) < 32,
              "TOSA has no integers of 64 bits, which this op needs");
    Ints order = cheapestOrder(op.getInputs());
    auto inputs =
        llvm::map_to_vector(op.getInputs(), [&](Value input) { return compact(input, order); });
    return {apply(op.getFunction(), dtypeOf(op.getInputs().back()), dtypeOf(op), inputs), order};
  }

  Placed build(prim::CompositeOp op) {
    if (op.getKind() == "resize") return resize(op);
    if (op.getKind() == "rescale") return rescale(op);
    if (op.getKind().ends_with("_pool")) return pooling(op);
    auto [x, order] = placed(op.getOperand(0));
    if (op.getKind() == "sigmoid") return {elementwise("sigmoid", x), order};
    if (op.getKind() == "silu") return {elementwise("mul", {x, elementwise("sigmoid", x)}), order};
    x = whole(op.getOperand(0), order);
    return {argmax(op.getKind() == "argmin" ? elementwise("negate", x) : x,
                   axisOf(order, op.list("dims")[0])),
            order};
  }

  Placed rescale(prim::CompositeOp op) {
    const Ints multipliers = op.list("multipliers"), zeros = op.list("zero_points"),
               bounds = op.list("range");
    Ints order = placed(op.getOperand(0)).order;
    if (multipliers.size() > 1) {
      auto channels = llvm::find(order, op.list("dims")[0]);
      std::rotate(channels, channels + 1, order.end());
    }
    auto vector = [&](const Ints& numbers, unsigned bits) {
      auto type = RankedTensorType::get({std::ssize(numbers)}, builder_.getIntegerType(bits));
      auto elements =
          llvm::map_to_vector(numbers, [&](int64_t each) { return APInt(bits, each, true); });
      return literal("tosa.const", type, DenseElementsAttr::get(type, elements));
    };
    Item x = inOwnType(op.getOperand(0), order);
    const Ints shape = x.shape;
    if (shape.empty() || shape.size() > kHighestRank)
      x.shape = {ShapedType::getNumElements(shape) / std::ssize(multipliers),
                 std::ssize(multipliers)};
    Type element = outerTypeOf(op.getResult(0)).getElementType();
    Item y = emit("rescale",
                  {shaped(x), vector(multipliers, 32), vector(op.list("shifts"), 8),
                   constant(zeros[0], elementOf(x), 1).value, constant(zeros[1], element, 1).value},
                  x.shape, element,
                  {{"scale32", builder_.getBoolAttr(true)},
                   {"rounding_mode", builder_.getStringAttr("SINGLE_ROUND")},
                   {"per_channel", builder_.getBoolAttr(multipliers.size() > 1)},
                   {"input_unsigned", builder_.getBoolAttr(false)},
                   {"output_unsigned", builder_.getBoolAttr(false)}});
    if (bounds[0] > lowestInteger(dtypeOf(op.getResult(0))) ||
        bounds[1] < highestInteger(dtypeOf(op.getResult(0))))
      y = emit("clamp", y.value, y.shape, element,
               {{"min_val", builder_.getIntegerAttr(element, bounds[0])},
                {"max_val", builder_.getIntegerAttr(element, bounds[1])}});
    return {{cast(y, builder_.getI32Type()).value, shape}, order};
  }

  Item argmax(const Item& x, int64_t axis) {
    bool folds = x.shape.size() > kHighestRank;
    Ints input = folds ? around(x.shape, axis) : x.shape, output = input, kept = x.shape;
    kept[axis] = 1;
    if (folds) axis = 1;
    output.erase(output.begin() + axis);
    return {emit("argmax", shaped(x.value, input), output, builder_.getI32Type(),
                 {{"axis", builder_.getI32IntegerAttr(int32_t(axis))}})
                .value,
            kept};
  }

  Placed build(prim::ReduceOp op) {
    Fn fn = op.getFunction();
    DType dtype = dtypeOf(op);
    StringRef name = dtype == DType::Bool
                         ? (fn == Fn::Add || fn == Fn::Max ? "reduce_any" : "reduce_all")
                     : fn == Fn::Add ? "reduce_sum"
                     : fn == Fn::Mul ? "reduce_product"
                     : fn == Fn::Max ? "reduce_max"
                                     : "reduce_min";
    Ints order = placed(op.getInput()).order;
    Item x = whole(op.getInput(), order);
    for (int64_t dim : llvm::reverse(op.getDims()))
      if (int64_t axis = axisOf(order, dim); x.shape[axis] > 1)
        x = fn == Fn::Mul && category(dtype) == 1 ? integerProduct(x, axis)
                                                  : alongAxis(name, x, axis, 1);
    return {wrap(x, dtype), order};
  }

  /// TOSA reduces only floats by a product. This multiplies the two halves until one is left.
  Item integerProduct(Item x, int64_t dim) {
    for (Ints origin(x.shape.size()), half = x.shape, middle = origin; x.shape[dim] > 1;) {
      Ints even = half;
      middle[dim] = half[dim] = (x.shape[dim] + 1) / 2;
      even[dim] = 2 * half[dim];
      x = pad(x, constant(int64_t(1), elementOf(x), 1).value, origin, even);
      x = elementwise("mul", {slice(x, origin, half), slice(x, middle, half)});
    }
    return x;
  }

  Item build(prim::MatmulOp op) {
    auto stacked = [](Value original) {
      Ints shape = extentsOf(original);
      return around(shape, std::ssize(shape) - 2);
    };
    Item left = inOwnType(op.getLhs(), plainOrder(op)),
         right = inOwnType(op.getRhs(), plainOrder(op));
    Value none = zero(elementOf(left));
    return {
        emit("matmul",
             {shaped(left.value, stacked(op.getLhs())), shaped(right.value, stacked(op.getRhs())),
              constant(int64_t(op.getZeroPoint()), elementOf(left), 1).value, none},
             stacked(op), typeOf(op).getElementType())
            .value,
        extentsOf(op)};
  }

  Placed build(prim::ReshapeOp op) {
    auto [x, order] = placed(op.getInput());
    if (ShapedType::getNumElements(x.shape) == 1)
      return {{x.value, Ints(rankOf(op), 1)}, plainOrder(op)};
    if (std::optional<Ints> next =
            orderAfterReshape(prim::shapeOf(op.getInput()), order, prim::shapeOf(op)))
      return {{whole(op.getInput(), order).value, permuted(extentsOf(op), *next)}, *next};
    return {{whole(op.getInput()).value, extentsOf(op)}, plainOrder(op)};
  }

  Placed build(prim::BroadcastOp op) {
    auto [x, order] = placed(op.getInput());
    int64_t added = rankOf(op) - std::ssize(order);
    x.shape.insert(x.shape.begin(), added, 1);
    Ints longer = range(0, added);
    for (int64_t dim : order) longer.push_back(dim + added);
    return {x, longer};
  }

  Placed build(prim::TransposeOp op) {
    auto [x, order] = placed(op.getInput());
    return {x, permuted(inversePermutation(op.getDims().vec()), order)};
  }

  Placed build(prim::SliceOp op) {
    Ints order = placed(op.getInput()).order;
    return {slice(whole(op.getInput(), order), permuted(evaluate(op.getStarts(), {}), order),
                  permuted(extentsOf(op), order)),
            order};
  }

  Placed build(prim::PadOp op) {
    Ints order = placed(op.getInput()).order;
    return {pad(whole(op.getInput(), order), lookup(op.getFill()),
                permuted(evaluate(op.getLow(), {}), order), permuted(extentsOf(op), order)),
            order};
  }

  Placed build(prim::ReverseOp op) {
    auto [x, order] = placed(op.getInput());
    for (int64_t dim : op.getDims())
      x = alongAxis("reverse", x, axisOf(order, dim), x.shape[axisOf(order, dim)]);
    return {x, order};
  }

  Placed build(prim::ConcatOp op) {
    Ints order = cheapestOrder(op.getInputs());
    auto parts =
        llvm::map_to_vector(op.getInputs(), [&](Value part) { return whole(part, order); });
    return {concat(parts, axisOf(order, int64_t(op.getDim()))), order};
  }

  /// Gathers and scatters have a batch, and do not take bools.
  Item byRows(StringRef name, Operation* op) {
    Type element = typeOf(op->getResult(0)).getElementType(),
         moved = element.isInteger(1) ? builder_.getI8Type() : element;
    auto batched = [](Ints shape) { return shape.insert(shape.begin(), 1), shape; };
    Values operands;
    for (OpOperand& use : op->getOpOperands()) {
      Item x = use.getOperandNumber() == 1 ? whole(use.get()) : cast(whole(use.get()), moved);
      operands.push_back(shaped(x.value, batched(x.shape)));
    }
    Ints shape = extentsOf(op->getResult(0));
    return cast({emit(name, operands, batched(shape), moved).value, shape}, element);
  }

  Item build(prim::TakeOp op) { return byRows("gather", op); }
  Item build(prim::PutOp op) { return byRows("scatter", op); }

  Values wholes(ValueRange originals) {
    return llvm::map_to_vector(originals, [&](Value original) { return shaped(whole(original)); });
  }

  /// TOSA's regions see only their arguments, so a loop passes on what it does not change.
  Values control(Operation* op) {
    bool isLoop = isa<prim::WhileOp>(op);
    Values inputs = wholes(op->getOperands()), operands = inputs;
    SmallVector<Type> types(ValueRange(inputs).getTypes()), results;
    for (Value result : op->getResults()) results.push_back(typeOf(result));
    if (!isLoop) operands.insert(operands.begin(), inputs[0]);
    Operation* built = create(isLoop ? "tosa.while_loop" : "tosa.cond_if", operands,
                              isLoop ? types : results, {}, 2);
    if (isLoop)
      fillRegion(built->getRegion(0), types,
                 [&](ValueRange state) { create("tosa.yield", state[0], {}); });
    for (auto [from, to] : llvm::zip(op->getRegions(), built->getRegions().drop_front(isLoop)))
      fillRegion(to, types, [&](ValueRange state) {
        Values yielded = wholes(inlineBlock(from.front(), state));
        if (isLoop) llvm::append_range(yielded, state.drop_front(yielded.size()));
        create("tosa.yield", yielded, {});
      });
    return built->getResults().take_front(results.size());
  }
};

constexpr const char* kNoDynamicSizes = "TOSA has no dynamic sizes";

const char* objectionTo(Value value, bool isOnBorder) {
  auto type = dyn_cast<torch_ir::ValueTensorType>(value.getType());
  if (!type || (value.use_empty() && !isOnBorder)) return nullptr;
  if (type.getElement().isF64()) return "TOSA has no float64";
  if (type.getElement().isBF16()) return "TOSA has no bfloat16 in its base profiles";
  // A function that is compiled for one call has all its sizes bound.
  auto function = value.getParentRegion()->getParentOfType<func::FuncOp>();
  if (ShapedType::isDynamicShape(type.getExtents()) && !function->hasAttr(attribute::kDataSizes))
    return kNoDynamicSizes;
  return isOnBorder && llvm::is_contained(type.getExtents(), 0) ? "TOSA has no empty tensors"
                                                                : nullptr;
}

/// Blames only the ops at which something that TOSA lacks first appears.
bool admit(func::FuncOp function) {
  bool admitted = true;
  auto object = [&](Location location, const std::string& subject, const char* objection) {
    emitError(location, subject + ": " + objection);
    admitted = false;
  };
  for (BlockArgument argument : function.getArguments()) {
    unsigned number = argument.getArgNumber();
    auto name = function.getArgAttrOfType<StringAttr>(number, attribute::kName);
    const char* objection = objectionTo(argument, !function.getArgAttr(number, attribute::kValue));
    if (!objection) continue;
    std::string subject = name ? name.str() : std::format("argument {}", number);
    if (objection == kNoDynamicSizes) {
      ArrayRef<int64_t> extents = cast<torch_ir::ValueTensorType>(argument.getType()).getExtents();
      subject +=
          std::format(".shape[{}]", llvm::find(extents, ShapedType::kDynamic) - extents.begin());
    }
    object(function.getLoc(), subject, objection);
  }
  function.walk([&](Operation* op) {
    for (Value result : op->getResults()) {
      const char* objection =
          objectionTo(result, llvm::any_of(result.getUsers(), llvm::IsaPred<func::ReturnOp>));
      if (objection && llvm::none_of(op->getOperands(), [&](Value input) {
            return objectionTo(input, false) == objection;
          }))
        object(op->getLoc(), torch_ir::schemaName(op), objection);
    }
  });
  return admitted;
}

/// Arm's tools need an op of its own for each result.
void separateResults(func::FuncOp function) {
  Operation* last = function.front().getTerminator();
  DenseSet<Value> returned;
  for (OpOperand& result : last->getOpOperands())
    if (Value value = result.get(); isa<BlockArgument>(value) || !returned.insert(value).second)
      result.set(OpBuilder(last).create<tosa::IdentityOp>(last->getLoc(), value.getType(), value));
}

/// It names any op that exceeds a limit of the level.
void validate(OpPassManager& passes) {
  tosa::TosaValidationOptions options;
  options.profile = {"pro_int", "pro_fp"};
  options.extension = {"controlflow"};
  options.strictOpSpecAlignment = true;
  options.level = tosa::TosaLevelEnum::EightK;
  passes.addPass(tosa::createTosaValidation(options));
}

}  // namespace

const Target kTosa{
    .name = "tosa",
    .dialects = {"tosa"},
    .constantOp = "tosa.const",
    .constantAttribute = "values",
    .withoutDataSizes = kNoDynamicSizes,
    .hasCalls = false,
    .takes = TosaTranslator::takes,
    .takesZeroPoint = [](const ops::ConvGeometry&) { return true; },
    .rescales = true,
    .expansions = {&passes::kRemoveEmpty, &passes::kExpandContractions,
                   &passes::kExpandConvGradients, &passes::kExpandDetection,
                   &passes::kExpandIndexing, &passes::kExpandPut, &passes::kExpandArgsort,
                   &passes::kExpandIndexing, &passes::kExpandScan, &passes::kExpandWindows,
                   &passes::kExpandUpdate, &passes::kExpandReversals, &passes::kRemoveEmpty,
                   &passes::kExpandSteps, &passes::kExpandThreefryWithoutOverflow,
                   &passes::kGuardIntegers, &passes::kExpandDivision, &passes::kExpandFunctions},
    .admit = admit,
    .addChecks = checkForOverflow,
    .translate = [](func::FuncOp function) { return TosaTranslator(function).run(); },
    .tidy =
        [](func::FuncOp function) {
          moveNarrowIntegers(function), rearrangeWeights(function), separateResults(function);
        },
    .finish = validate};

}  // namespace lazuli::targets
