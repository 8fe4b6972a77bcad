// TOSA 1.0, in the profiles PRO-INT and PRO-FP with the extension for control flow, at level 8K.

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Tosa/Transforms/Passes.h>
#include <mlir/Pass/PassManager.h>

#include "ir/attributes.h"
#include "ir/torch.h"
#include "passes/expansion.h"
#include "targets/target.h"
#include "targets/tosa/arithmetic.h"
#include "targets/tosa/overflow.h"

using namespace mlir;

namespace lazuli::targets {
namespace {

using prim::dtypeOf;
using prim::rankOf;

Ints extentsOf(Value original) {
  return llvm::cast<ShapedType>(original.getType()).getShape().vec();
}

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

class TosaTranslator : public TosaArithmetic {
 public:
  using TosaArithmetic::TosaArithmetic;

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

  Values translate(Operation* op) override {
    if (passes::isMaxPool(op)) return {};  // its users read its input
    if (isa<prim::IfOp, prim::WhileOp>(op)) return control(op);
    Item result =
        llvm::TypeSwitch<Operation*, Item>(op)
            .Case<prim::ConstantOp, prim::IotaOp, prim::MapOp, prim::ReduceOp, prim::MatmulOp,
                  prim::ConvOp, prim::ReshapeOp, prim::BroadcastOp, prim::TransposeOp,
                  prim::SliceOp, prim::ReverseOp, prim::PadOp, prim::ConcatOp, prim::TakeOp,
                  prim::PutOp>([&](auto typed) { return build(typed); })
            .Default([](Operation* other) -> Item {
              fail("TOSA has no {}", other->getName().getStringRef().str());
            });
    compact_[op->getResult(0)] = result.shape;
    return {result.value};
  }

  /// With extent 1 where it only repeats, since element-wise ops broadcast.
  Item compact(Value original) {
    return {lookup(original),
            compact_.contains(original) ? compact_[original] : extentsOf(original)};
  }

  Item whole(Value original) { return tile(compact(original), extentsOf(original)); }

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

  Item build(prim::MapOp op) {
    // What an op works out in float64 is exact here, if it needs no data.
    if (dtypeOf(op.getOperand(0)) == DType::Float64 && dtypeOf(op) == DType::Float32 &&
        rankOf(op) == 1 && elementOfSequence(op, 0)) {
      auto numbers = llvm::map_to_vector(
          range(0, extentsOf(op)[0]), [&](int64_t i) { return float(*elementOfSequence(op, i)); });
      return emit("const", {}, extentsOf(op), builder_.getF32Type(),
                  {{"values", DenseElementsAttr::get(typeOf(op), ArrayRef(numbers))}});
    }
    if (std::optional<prim::Number> count = prim::splatOf(op.getInputs().back());
        count && op.getFunction() == Fn::Shl)
      require(std::get<int64_t>(*count) < 32,
              "TOSA has no integers of 64 bits, which this op needs");
    return apply(op.getFunction(), dtypeOf(op.getInputs().back()), dtypeOf(op),
                 llvm::map_to_vector(op.getInputs(), [&](Value input) { return compact(input); }));
  }

  Item build(prim::ReduceOp op) {
    if (passes::isMaxPool(op.getInput().getDefiningOp()))
      return {maxPool(op.getInput().getDefiningOp<prim::WindowsOp>()).value, extentsOf(op)};
    Fn fn = op.getFunction();
    DType dtype = dtypeOf(op);
    StringRef name = dtype == DType::Bool
                         ? (fn == Fn::Add || fn == Fn::Max ? "reduce_any" : "reduce_all")
                     : fn == Fn::Add ? "reduce_sum"
                     : fn == Fn::Mul ? "reduce_product"
                     : fn == Fn::Max ? "reduce_max"
                                     : "reduce_min";
    Item x = whole(op.getInput());
    for (int64_t dim : llvm::reverse(op.getDims()))
      if (x.shape[dim] > 1)
        x = fn == Fn::Mul && category(dtype) == 1 ? integerProduct(x, dim)
                                                  : alongAxis(name, x, dim, 1);
    return wrap(x, dtype);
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

  Item maxPool(prim::WindowsOp op) {
    Ints image = extentsOf(op.getInput()), shape = extentsOf(op),
         taps(shape.end() - 2, shape.end());
    int64_t channels = image.size() > 2 ? image.end()[-3] : 1,
            count = around(image, std::ssize(image) - 2)[0] / channels;
    Item x =
        transpose({whole(op.getInput()).value, {count, channels, image.end()[-2], image.back()}},
                  {0, 2, 3, 1});
    Ints used = x.shape, pooled = x.shape;
    for (int i : {0, 1}) {
      pooled[i + 1] = shape.end()[i - 4];
      used[i + 1] = (pooled[i + 1] - 1) * op.getStrides()[i] + taps[i];
    }
    return transpose(
        emit("max_pool2d", shaped(slice(x, Ints(4), used)), pooled, elementOf(x),
             {{"kernel", ints(taps)}, {"stride", ints(op.getStrides())}, {"pad", ints(Ints(4))}}),
        {0, 3, 1, 2});
  }

  Item build(prim::MatmulOp op) {
    auto stacked = [](Value original) {
      Ints shape = extentsOf(original);
      return around(shape, std::ssize(shape) - 2);
    };
    Type element = typeOf(op).getElementType();
    return {
        emit("matmul",
             {shaped(whole(op.getLhs()).value, stacked(op.getLhs())),
              shaped(whole(op.getRhs()).value, stacked(op.getRhs())), zero(element), zero(element)},
             stacked(op), element)
            .value,
        extentsOf(op)};
  }

  Item build(prim::ConvOp op) {
    Item x = whole(op.getInput()), filter = whole(op.getFilter());
    Ints result = extentsOf(op), strides = op.getStrides().vec(), padding = op.getPadding().vec(),
         dilations = op.getDilations().vec();
    if (strides.size() == 1) {
      for (Ints* list : {&x.shape, &filter.shape, &result, &strides, &dilations})
        list->push_back(1);
      padding.push_back(0);
    }
    size_t rank = result.size();
    Ints order = channelsLastOrder(rank), used = x.shape, margins;
    // The last window must end exactly at the end of the padding.
    for (size_t i = 0; i < strides.size(); ++i) {
      int64_t end = (result[i + 2] - 1) * strides[i] + (filter.shape[i + 2] - 1) * dilations[i] +
                    1 - padding[i];
      require(end > 0, "TOSA cannot convolve padding alone");
      used[i + 2] = std::min(end, used[i + 2]);
      margins.insert(margins.end(), {padding[i], end - used[i + 2]});
    }
    x = transpose(slice(x, Ints(rank), used), order);
    Type element = elementOf(x);
    auto convolve = [&](StringRef name, const Item& input, const Item& weights, const Ints& shape) {
      return emit(
          name,
          {shaped(input), shaped(weights), shaped(tile({zero(element), {1}}, {shape.back()})),
           zero(element), zero(element)},
          shape, element,
          {{"pad", ints(margins)},
           {"stride", ints(strides)},
           {"dilation", ints(dilations)},
           {"acc_type", TypeAttr::get(element)}});
    };
    auto groups = int64_t(op.getGroups());
    Ints shape = permuted(result, order);
    std::vector<Item> parts;
    if (groups > 1 && filter.shape[1] == 1 && rank == 4) {
      filter.shape[1] = filter.shape[0] / groups, filter.shape[0] = groups;
      parts.push_back(convolve("depthwise_conv2d", x, transpose(filter, {2, 3, 0, 1}), shape));
    } else {
      filter = transpose(filter, order);
      Ints images = x.shape, weights = filter.shape, channel(rank), output(rank);
      images.back() /= groups, weights[0] /= groups, shape.back() /= groups;
      for (; output[0] < filter.shape[0]; channel.back() += images.back(), output[0] += weights[0])
        parts.push_back(convolve(rank == 4 ? "conv2d" : "conv3d", slice(x, channel, images),
                                 slice(filter, output, weights), shape));
    }
    return {transpose(concat(parts, int64_t(rank) - 1), inversePermutation(order)).value,
            extentsOf(op)};
  }

  Item build(prim::ReshapeOp op) {
    Item x = compact(op.getInput());
    if (llvm::all_of(x.shape, [](int64_t extent) { return extent == 1; }))
      return {x.value, Ints(rankOf(op), 1)};
    return {whole(op.getInput()).value, extentsOf(op)};
  }

  Item build(prim::BroadcastOp op) {
    Item x = compact(op.getInput());
    x.shape.insert(x.shape.begin(), rankOf(op) - x.shape.size(), 1);
    return x;
  }

  Item build(prim::TransposeOp op) { return transpose(compact(op.getInput()), op.getDims().vec()); }
  Item build(prim::SliceOp op) {
    return slice(whole(op.getInput()), evaluate(op.getStarts(), {}), extentsOf(op));
  }
  Item build(prim::PadOp op) {
    return pad(whole(op.getInput()), lookup(op.getFill()), evaluate(op.getLow(), {}),
               extentsOf(op));
  }

  Item build(prim::ReverseOp op) {
    Item x = compact(op.getInput());
    for (int64_t dim : op.getDims()) x = alongAxis("reverse", x, dim, x.shape[dim]);
    return x;
  }

  Item build(prim::ConcatOp op) {
    return concat(llvm::map_to_vector(op.getInputs(), [&](Value input) { return whole(input); }),
                  int64_t(op.getDim()));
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

  DenseMap<Value, Ints> compact_;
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
    .expansions = {&passes::kRemoveEmpty, &passes::kExpandContractions,
                   &passes::kExpandConvGradients, &passes::kExpandDetection,
                   &passes::kExpandIndexing, &passes::kExpandPut, &passes::kExpandArgsort,
                   &passes::kExpandIndexing, &passes::kExpandScan, &passes::kExpandWindows,
                   &passes::kExpandUpdate, &passes::kExpandReversals, &passes::kRemoveEmpty,
                   &passes::kExpandSteps, &passes::kExpandThreefry, &passes::kGuardIntegers,
                   &passes::kExpandDivision, &passes::kExpandFunctions},
    .admit = admit,
    .addChecks = checkForOverflow,
    .translate = [](func::FuncOp function) { return TosaTranslator(function).run(); },
    .finish = validate};

}  // namespace lazuli::targets
