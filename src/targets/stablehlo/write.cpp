// StableHLO, in MLIR's generic syntax, so that its library is not needed.

#include <llvm/ADT/TypeSwitch.h>

#include "passes/expansion.h"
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

 private:
  Value extentOf(Value argument, int64_t dim) override {
    Value size = emit("get_dimension_size", argument, typeOf({}, DType::Int32),
                      {{"dimension", integer(dim)}});
    return emit("convert", size, typeOf({}, DType::Int64));
  }

  Values translate(Operation* op) override {
    if (passes::isMaxPool(op)) return {};  // its users read its input
    return llvm::TypeSwitch<Operation*, Values>(op)
        .Case<prim::ConstantOp, prim::SizeOp, prim::IotaOp, prim::MapOp, prim::ReduceOp,
              prim::ArgsortOp, prim::MatmulOp, prim::ConvOp, prim::ReshapeOp, prim::BroadcastOp,
              prim::TransposeOp, prim::SliceOp, prim::ReverseOp, prim::PadOp, prim::ConcatOp,
              prim::TakeOp, prim::PutOp>([&](auto typed) { return Values{build(typed)}; })
        .Case<prim::IfOp, prim::WhileOp, prim::BindOp>([&](auto typed) { return build(typed); })
        .Default([](Operation* other) -> Values {
          fail("StableHLO has no {}", other->getName().getStringRef().str());
        });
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
    auto pool = op.getInput().getDefiningOp<prim::WindowsOp>();
    if (!pool)
      return reshape(combining("reduce", {lookup(op.getInput()), initial}, kept, dtype,
                               op.getFunction(), {{"dimensions", ints(op.getDims())}}),
                     shapeOf(op), dtype);
    Shape taps(kept.size() - 2, 1), strides = taps;
    llvm::append_range(taps, permuted(shapeOf(pool), op.getDims().vec()));
    llvm::append_range(strides, pool.getStrides());
    return reshape(
        combining("reduce_window", {lookup(pool.getInput()), initial}, kept, dtype, Fn::Max,
                  {{"window_dimensions", fixed(taps)}, {"window_strides", fixed(strides)}}),
        shapeOf(op), dtype);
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
    return emit("dot_general", lookup(op->getOperands()), typeOf(op),
                {{"dot_dimension_numbers", own(matmulDimensions(rankOf(op)))}, fullPrecision()});
  }

  Value build(prim::ConvOp op) {
    Ints margins;
    for (int64_t margin : op.getPadding()) margins.insert(margins.end(), 2, margin);
    return emit("convolution", lookup(op->getOperands()), typeOf(op),
                {{"dimension_numbers", own(convolutionDimensions(rankOf(op)))},
                 {"window_strides", ints(op.getStrides())},
                 {"padding", DenseElementsAttr::get(typeOf({rankOf(op) - 2, 2}, DType::Int64),
                                                    ArrayRef(margins))},
                 {"rhs_dilation", ints(op.getDilations())},
                 {"feature_group_count", integer(int64_t(op.getGroups()))},
                 {"batch_group_count", integer(1)},
                 fullPrecision()});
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
    .expansions = {&passes::kRemoveEmpty, &passes::kExpandConvGradients, &passes::kExpandDetection,
                   &passes::kExpandScan, &passes::kExpandIndexing, &passes::kExpandWindows,
                   &passes::kExpandUpdate, &passes::kExpandReversals, &passes::kExpandThreefry,
                   &passes::kGuardIntegers, &passes::kExpandErf},
    .translate = [](func::FuncOp function) { return Writer(function).run(); }};

}  // namespace lazuli::targets
