// StableHLO, in MLIR's generic syntax, so that its library is not needed.

#include <llvm/ADT/TypeSwitch.h>

#include "passes/expansion.h"
#include "targets/kept_ops.h"
#include "targets/stablehlo/spellings.h"
#include "targets/target.h"
#include "targets/translator.h"

using namespace mlir;

namespace lazuli::targets {
namespace {

using namespace stablehlo;
using prim::dtypeOf;
using prim::rankOf;
using prim::shapeOf;

class Writer : public Translator {
 public:
  using Translator::Translator;

  /// Margins are attributes, so they must not depend on a dynamic size.
  static bool takes(Operation* op) {
    if (isa<prim::ConvGradInputOp>(op)) {
      Shape image = shapeOf(op->getResult(0));
      return isConstant({image.begin() + 2, image.end()}) && isConstant(shapeOf(op->getOperand(1)));
    }
    // Onto a constant, it is padding.
    if (auto write = dyn_cast<prim::UpdateOp>(op))
      return !prim::splatOf(write.getBase()) &&
             llvm::all_of(write.getSteps(), [](Size step) { return step.same(1); }) &&
             isConstant(shapeOf(write.getSource()));
    auto composite = dyn_cast<prim::CompositeOp>(op);
    if (!composite) return false;
    if (composite.getKind() != "max_pool" && composite.getKind() != "sum_pool")
      return composite.getKind() == "sigmoid" || composite.getKind() == "silu";
    return llvm::all_of(passes::marginsOfPooling(composite),
                        [](auto margins) { return margins.second.isConstant(); });
  }

 private:
  Value extentOf(Value argument, int64_t dim) override {
    Value size = emit("get_dimension_size", argument, typeOf({}, DType::Int32),
                      {{"dimension", integer(dim)}});
    return emit("convert", size, typeOf({}, DType::Int64));
  }

  Values translate(Operation* op) override {
    if (op->getNumResults() == 1 && passes::isAbsorbedByMatmuls(op->getResult(0))) return {};
    return llvm::TypeSwitch<Operation*, Values>(op)
        .Case<prim::ConstantOp, prim::SizeOp, prim::IotaOp, prim::MapOp, prim::ReduceOp,
              prim::ArgsortOp, prim::MatmulOp, prim::ConvOp, prim::ReshapeOp, prim::BroadcastOp,
              prim::TransposeOp, prim::SliceOp, prim::ReverseOp, prim::PadOp, prim::ConcatOp,
              prim::UpdateOp, prim::TakeOp, prim::PutOp, prim::ConvGradInputOp, prim::CompositeOp>(
            [&](auto typed) { return Values{build(typed)}; })
        .Case<prim::IfOp, prim::WhileOp, prim::BindOp>([&](auto typed) { return build(typed); })
        .Default([](Operation* other) -> Values {
          fail("StableHLO has no {}", other->getName().getStringRef().str());
        });
  }

  Operation* callKept(prim::CompositeOp op, StringAttr definition, ValueRange inputs,
                      TypeRange results) override {
    constexpr int kTypedInterface = 4;  // the one whose configuration is a dictionary
    Attribute name = builder_.getStringAttr(dottedName(op));
    if (!definition)
      return make("custom_call", inputs, results,
                  {{"call_target_name", name},
                   {"backend_config", op.getSettings()},
                   {"api_version", builder_.getI32IntegerAttr(kTypedInterface)}});
    return make("composite", inputs, results,
                {{"name", name},
                 {"composite_attributes", op.getSettings()},
                 {"decomposition", FlatSymbolRefAttr::get(definition)}});
  }

  // ---- Pieces

  Operation* make(StringRef name, ValueRange operands, TypeRange results,
                  Attributes attributes = {}, int regions = 0) {
    return create(("stablehlo." + name).str(), operands, results, attributes, regions);
  }

  Value emit(StringRef name, ValueRange operands, Type type, Attributes attributes = {}) {
    return make(name, operands, type, attributes)->getResult(0);
  }

  Attribute integer(int64_t value) { return builder_.getI64IntegerAttr(value); }
  Attribute own(const std::string& text) {
    return OpaqueAttr::get(builder_.getStringAttr("stablehlo"), text, builder_.getNoneType());
  }
  /// An accelerator would otherwise multiply float32 with fewer bits.
  std::pair<StringRef, Attribute> fullPrecision() {
    Attribute highest = own("precision HIGHEST");
    return {"precision_config", builder_.getArrayAttr({highest, highest})};
  }
  Attribute fixed(const Shape& sizes) { return ints(evaluate(sizes, {})); }

  Value number(prim::Number value, DType dtype) {
    return emit("constant", {}, typeOf({}, dtype), {{"value", splat(typeOf({}, dtype), value)}});
  }

  Value valueOf(Size size) {
    if (Value given = givenExtent(size)) return given;
    return size.fold<Value>([&](int64_t value) { return number(value, DType::Int64); },
                            [&](int which) { return symbol(which); },
                            [&](char operation, Value a, Value b, std::span<const Size> sizes) {
                              if (operation == '/') return floorQuotient(a, b, sizes);
                              return emit(operation == '+'   ? "add"
                                          : operation == '*' ? "multiply"
                                                             : "maximum",
                                          {a, b}, a.getType());
                            });
  }

  /// `divide` rounds towards zero.
  Value floorQuotient(Value a, Value b, std::span<const Size> sizes) {
    auto with = [&](StringRef name, Value x, Value y) { return emit(name, {x, y}, x.getType()); };
    if (sizes[0].range().low < 0 || sizes[1].range().low < 0)
      a = with("subtract", a, with("remainder", with("add", with("remainder", a, b), b), b));
    return with("divide", a, b);
  }

  Value vectorOf(const Shape& sizes) {
    Type type = typeOf({std::ssize(sizes)}, DType::Int64);
    if (isConstant(sizes))
      return emit("constant", {}, type,
                  {{"value", builder_.getI64TensorAttr(evaluate(sizes, {}))}});
    Value& known = vectors_[toString(sizes)];
    if (known && known.getParentBlock() == builder_.getBlock()) return known;
    Values parts;
    for (Size size : sizes)
      parts.push_back(emit("reshape", valueOf(size), typeOf({1}, DType::Int64)));
    return known = parts.size() == 1
                       ? parts[0]
                       : emit("concatenate", parts, type, {{"dimension", integer(0)}});
  }

  static bool isStatic(Value x) { return cast<ShapedType>(x.getType()).hasStaticShape(); }

  Value reshape(Value x, const Shape& shape, DType dtype) {
    if (isStatic(x) && isConstant(shape))
      return x.getType() == typeOf(shape, dtype) ? x : emit("reshape", x, typeOf(shape, dtype));
    return emit("dynamic_reshape", {x, vectorOf(shape)}, typeOf(shape, dtype));
  }

  Value broadcast(Value x, const Shape& from, const Shape& to, DType dtype) {
    Ints dims = range(std::ssize(to) - std::ssize(from), std::ssize(to)), repeated, kept;
    if (isConstant(to))
      return emit("broadcast_in_dim", x, typeOf(to, dtype), {{"broadcast_dimensions", ints(dims)}});
    for (auto [dim, extent] : llvm::enumerate(from))
      (extent.same(to[dims[dim]]) ? kept : repeated).push_back(int64_t(dim));
    return emit("dynamic_broadcast_in_dim", {x, vectorOf(to)}, typeOf(to, dtype),
                {{"broadcast_dimensions", ints(dims)},
                 {"known_expanding_dimensions", ints(repeated)},
                 {"known_nonexpanding_dimensions", ints(kept)}});
  }

  Value iota(const Shape& shape, DType dtype) {
    std::pair<StringRef, Attribute> last{"iota_dimension", integer(std::ssize(shape) - 1)};
    return isConstant(shape) ? emit("iota", {}, typeOf(shape, dtype), last)
                             : emit("dynamic_iota", vectorOf(shape), typeOf(shape, dtype), last);
  }

  Value slice(Value x, const Shape& starts, const Shape& counts, const Shape& steps, DType dtype) {
    Shape limits;
    for (auto [start, count, step] : llvm::zip(starts, counts, steps))
      limits.push_back(start + (count.range().low > 0 || step.same(1)
                                    ? (count - 1) * step + 1
                                    : Size::maximum((count - 1) * step + 1, 0)));
    if (isConstant(starts) && isConstant(counts) && isConstant(steps))
      return emit("slice", x, typeOf(counts, dtype),
                  {{"start_indices", fixed(starts)},
                   {"limit_indices", fixed(limits)},
                   {"strides", fixed(steps)}});
    return emit("real_dynamic_slice", {x, vectorOf(starts), vectorOf(limits), vectorOf(steps)},
                typeOf(counts, dtype));
  }

  Value apply(Fn fn, DType from, ValueRange inputs, Type type) {
    if (isComparison(fn))
      return emit("compare", inputs, type,
                  {{"comparison_direction", own(direction(kDirections.at(fn)))}});
    if (fn == Fn::Abs && isUnsigned(from)) return inputs[0];
    if (from == DType::Bool && isCombiner(fn))
      fn = fn == Fn::Add || fn == Fn::Max ? Fn::Or : Fn::And;
    return emit(fn == Fn::Shr && isUnsigned(from) ? kLogicalShift : kFunctionOps.at(fn), inputs,
                type);
  }

  /// An op whose region combines two numbers, or without `fn` takes the second.
  Value combining(StringRef name, ValueRange operands, const Shape& shape, DType dtype,
                  std::optional<Fn> fn, Attributes attributes) {
    Operation* op = make(name, operands, typeOf(shape, dtype), attributes, 1);
    Type scalar = typeOf({}, dtype);
    fillRegion(op->getRegion(0), {scalar, scalar}, [&](ValueRange pair) {
      make("return", fn ? apply(*fn, dtype, pair, scalar) : pair[1], {});
    });
    return op->getResult(0);
  }

  // ---- Primitives

  Value build(prim::ConstantOp op) { return number(*prim::splatOf(op), dtypeOf(op)); }
  Value build(prim::SizeOp op) { return valueOf(op.getValue()[0]); }
  Value build(prim::IotaOp op) { return iota(shapeOf(op), dtypeOf(op)); }
  Value build(prim::MapOp op) {
    return apply(op.getFunction(), dtypeOf(op.getInputs().back()), lookup(op.getInputs()),
                 typeOf(op));
  }

  Value build(prim::ReduceOp op) {
    DType dtype = dtypeOf(op);
    Shape kept;
    for (auto [dim, extent] : llvm::enumerate(shapeOf(op)))
      if (!llvm::is_contained(op.getDims(), int64_t(dim))) kept.push_back(extent);
    Value initial = number(prim::identityOf(op.getFunction(), dtype), dtype);
    return reshape(combining("reduce", {lookup(op.getInput()), initial}, kept, dtype,
                             op.getFunction(), {{"dimensions", ints(op.getDims())}}),
                   shapeOf(op), dtype);
  }

  /// Before and after each dimension.
  std::pair<StringRef, Attribute> padding(const Ints& margins) {
    return {"padding", DenseElementsAttr::get(typeOf({std::ssize(margins) / 2, 2}, DType::Int64),
                                              ArrayRef(margins))};
  }

  Value build(prim::CompositeOp op) {
    Value x = lookup(op.getOperand(0)), result = op.getResult(0);
    if (op.getKind() == "sigmoid") return emit("logistic", x, typeOf(result));
    if (op.getKind() == "silu")
      return emit("multiply", {x, emit("logistic", x, x.getType())}, typeOf(result));
    size_t others = rankOf(result) - op.list("window").size();
    auto inAllDims = [&](StringRef setting) {
      Ints values = op.list(setting);
      return values.insert(values.begin(), others, 1), ints(values);
    };
    Ints margins(2 * others);
    for (auto [low, high] : passes::marginsOfPooling(op))
      margins.insert(margins.end(), {low.example(), high.example()});
    Fn fn = op.getKind() == "sum_pool" ? Fn::Add : Fn::Max;
    DType dtype = dtypeOf(result);
    return combining("reduce_window", {x, number(prim::identityOf(fn, dtype), dtype)},
                     shapeOf(result), dtype, fn,
                     {{"window_dimensions", inAllDims("window")},
                      {"window_strides", inAllDims("strides")},
                      {"window_dilations", inAllDims("dilations")},
                      padding(margins)});
  }

  Value build(prim::ArgsortOp op) {
    Shape shape = shapeOf(op.getInput());
    DType dtype = dtypeOf(op.getInput());
    Value keys = lookup(op.getInput());
    SmallVector<std::pair<StringRef, Attribute>> comparison{
        {"comparison_direction", own(direction(op.getDescending() ? "GT" : "LT"))}};
    if (isFloat(dtype)) {
      // With one kind of zero and one of NaN, the total order is PyTorch's.
      for (double value : {0.0, std::numeric_limits<double>::quiet_NaN()}) {
        Value plain = broadcast(number(value, dtype), {}, shape, dtype);
        Value matches = apply(value == 0 ? Fn::Eq : Fn::Ne, dtype,
                              {keys, value == 0 ? plain : keys}, typeOf(shape, DType::Bool));
        keys = emit("select", {matches, plain, keys}, keys.getType());
      }
      comparison.emplace_back("compare_type", own(kTotalOrder));
    }
    Value places = iota(shape, DType::Int64);
    Operation* sort = make(
        "sort", {keys, places}, {keys.getType(), places.getType()},
        {{"dimension", integer(rankOf(op) - 1)}, {"is_stable", builder_.getBoolAttr(true)}}, 1);
    Type key = typeOf({}, dtype), place = typeOf({}, DType::Int64);
    fillRegion(sort->getRegion(0), {key, key, place, place}, [&](ValueRange pairs) {
      make("return", emit("compare", pairs.take_front(2), typeOf({}, DType::Bool), comparison), {});
    });
    if (same(shape, shapeOf(op))) return sort->getResult(1);
    return slice(sort->getResult(1), Shape(shape.size()), shapeOf(op), Shape(shape.size(), 1),
                 DType::Int64);
  }

  Value build(prim::MatmulOp op) {
    Value rows = passes::untransposed(op.getRhs());
    return emit(
        "dot_general", {lookup(op.getLhs()), lookup(rows ? rows : op.getRhs())}, typeOf(op),
        {{"dot_dimension_numbers", own(rows ? kByTransposed : matmulDimensions(rankOf(op)))},
         fullPrecision()});
  }

  /// `spacing` is the attribute that gets the strides.
  Value convolve(Operation* op, Value filter, StringRef spacing, const Ints& margins) {
    ops::ConvGeometry geometry = passes::geometryOf(op);
    Values operands{lookup(op->getOperand(0)), filter};
    const RankedTensorType result = typeOf(op->getResult(0));
    // IREE fails on a depthwise convolution whose operands are narrower than its sums, and would
    // merge a conversion into it that came last.
    if (geometry.groups > 1 && shapeOf(op->getOperand(0))[1].same(geometry.groups))
      for (Value& operand : operands)
        if (auto type = cast<ShapedType>(operand.getType());
            type.getElementType() != result.getElementType())
          operand = emit("optimization_barrier",
                         emit("convert", operand, type.clone(result.getElementType())),
                         type.clone(result.getElementType()));
    return emit("convolution", operands, result,
                {{"dimension_numbers", own(convolutionDimensions(rankOf(op->getResult(0))))},
                 {spacing, ints(geometry.strides)},
                 padding(margins),
                 {"rhs_dilation", ints(geometry.dilations)},
                 {"feature_group_count", integer(geometry.groups)},
                 {"batch_group_count", integer(1)},
                 fullPrecision()});
  }

  Value build(prim::ConvOp op) {
    Ints margins;
    for (int64_t margin : op.getPadding()) margins.insert(margins.end(), 2, margin);
    return convolve(op, lookup(op.getFilter()), "window_strides", margins);
  }

  /// The input is spread out by the strides, and meets the mirrored filter.
  Value build(prim::ConvGradInputOp op) {
    Shape taps = shapeOf(op.getFilter()), groups = taps, mirrored = taps;
    DType dtype = dtypeOf(op.getFilter());
    auto count = int64_t(op.getGroups());
    groups[0] = mirrored[1] = taps[0] / count;
    mirrored[0] = taps[1] * count;
    if (count > 1) groups.insert(groups.begin(), count);
    Ints swap = range(0, std::ssize(groups)), margins;
    std::swap(swap[count > 1], swap[(count > 1) + 1]);
    Value filter = emit("reverse", lookup(op.getFilter()), typeOf(op.getFilter()),
                        {{"dimensions", ints(range(2, rankOf(op)))}});
    filter = emit("transpose", reshape(filter, groups, dtype),
                  typeOf(permuted(groups, swap), dtype), {{"permutation", ints(swap)}});
    for (auto [i, stride, dilation, low] :
         llvm::enumerate(op.getStrides(), op.getDilations(), op.getPadding())) {
      Size spread = (shapeOf(op.getGrad())[i + 2] - 1) * stride + 1;
      margins.insert(margins.end(), {((taps[i + 2] - 1) * dilation - low).pinned(),
                                     (shapeOf(op)[i + 2] + low - spread).pinned()});
    }
    return convolve(op, reshape(filter, mirrored, dtype), "lhs_dilation", margins);
  }

  Value build(prim::ReshapeOp op) {
    return reshape(lookup(op.getInput()), shapeOf(op), dtypeOf(op));
  }
  Value build(prim::BroadcastOp op) {
    return broadcast(lookup(op.getInput()), shapeOf(op.getInput()), shapeOf(op), dtypeOf(op));
  }
  Value build(prim::TransposeOp op) {
    return emit("transpose", lookup(op.getInput()), typeOf(op),
                {{"permutation", ints(op.getDims())}});
  }
  Value build(prim::SliceOp op) {
    return slice(lookup(op.getInput()), op.getStarts(), shapeOf(op), op.getSteps(), dtypeOf(op));
  }
  Value build(prim::ReverseOp op) {
    return emit("reverse", lookup(op.getInput()), typeOf(op), {{"dimensions", ints(op.getDims())}});
  }
  Value build(prim::ConcatOp op) {
    return emit("concatenate", lookup(op.getInputs()), typeOf(op),
                {{"dimension", integer(int64_t(op.getDim()))}});
  }

  Value build(prim::PadOp op) {
    Shape low = op.getLow(), high, none(low.size());
    for (auto [extent, front, whole] : llvm::zip(shapeOf(op.getInput()), low, shapeOf(op)))
      high.push_back(whole - extent - front);
    Values operands = lookup(op->getOperands());
    if (isConstant(low) && isConstant(high))
      return emit("pad", operands, typeOf(op),
                  {{"edge_padding_low", fixed(low)},
                   {"edge_padding_high", fixed(high)},
                   {"interior_padding", fixed(none)}});
    operands.append({vectorOf(low), vectorOf(high), vectorOf(none)});
    return emit("dynamic_pad", operands, typeOf(op));
  }

  Value build(prim::UpdateOp op) {
    Values operands{lookup(op.getBase()), lookup(op.getSource())};
    for (Size start : op.getStarts()) operands.push_back(valueOf(start));
    return emit("dynamic_update_slice", operands, typeOf(op));
  }

  Value column(Value rows) { return reshape(lookup(rows), {shapeOf(rows)[0], 1}, DType::Int64); }

  Value build(prim::TakeOp op) {
    Shape row{1, shapeOf(op)[1]};
    Value table = lookup(op.getTable()), rows = column(op.getRows());
    if (isConstant(row))
      return emit("gather", {table, rows}, typeOf(op),
                  {{"dimension_numbers", own(kRowGather)}, {"slice_sizes", fixed(row)}});
    return emit("dynamic_gather", {table, rows, vectorOf(row)}, typeOf(op),
                {{"dimension_numbers", own(kRowGather)}});
  }

  Value build(prim::PutOp op) {
    return combining("scatter",
                     {lookup(op.getTable()), column(op.getRows()), lookup(op.getSource())},
                     shapeOf(op), dtypeOf(op), op.getFunction(),
                     {{"scatter_dimension_numbers", own(kRowScatter)}});
  }

  Values build(prim::IfOp op) {
    auto types =
        llvm::map_to_vector(op.getResults(), [&](Value result) -> Type { return typeOf(result); });
    Operation* branch = make("if", lookup(op.getOperand(0)), types, {}, 2);
    for (auto [from, to] : llvm::zip(op->getRegions(), branch->getRegions()))
      fillRegion(to, {}, [&](ValueRange) {
        make("return", lookup(inlineBlock(from.front(), lookup(op.getInputs()))), {});
      });
    return branch->getResults();
  }

  Values build(prim::WhileOp op) {
    Values operands = lookup(op.getInputs());
    ValueRange initial = ValueRange(operands).take_front(op.getNumResults());
    Operation* loop = make("while", initial, initial.getTypes(), {}, 2);
    fillRegion(loop->getRegion(0), loop->getResultTypes(),
               [&](ValueRange state) { make("return", state[0], {}); });
    fillRegion(loop->getRegion(1), loop->getResultTypes(), [&](ValueRange state) {
      llvm::copy(state, operands.begin());
      make("return", lookup(inlineBlock(op.getBody().front(), operands)), {});
    });
    return loop->getResults();
  }

  Values build(prim::BindOp op) {
    symbols_[op.getSymbol()[0].lastSymbol()] = lookup(op.getCount());
    return {};
  }

  std::map<std::string, Value> vectors_;
};

}  // namespace

const Target kStableHlo{
    .name = "stablehlo",
    .dialects = {"stablehlo"},
    .constantOp = "stablehlo.constant",
    .constantAttribute = "value",
    .withoutDataSizes = "StableHLO has no sizes that depend on the data",
    .hasResources = false,
    .takes = Writer::takes,
    .expansions = {&passes::kRemoveEmpty, &passes::kExpandConvGradients, &passes::kExpandDetection,
                   &passes::kExpandScan, &passes::kExpandIndexingInPlace, &passes::kExpandWindows,
                   &passes::kExpandUpdate, &passes::kExpandReversals, &passes::kExpandThreefry,
                   &passes::kGuardIntegers, &passes::kExpandErf},
    .translate = [](func::FuncOp function) { return Writer(function).run(); }};

}  // namespace lazuli::targets
