// Reads StableHLO back into primitives, so that the CPU can run it. It knows the forms that
// `write.cpp` uses, and refuses the others by name.

#include <mlir/Pass/Pass.h>

#include "ir/attributes.h"
#include "ir/prim.h"
#include "ir/size_arithmetic.h"
#include "ops/builder/control.h"
#include "ops/builder/dims.h"
#include "ops/builder/emission.h"
#include "targets/stablehlo/spellings.h"
#include "targets/target.h"

using namespace mlir;

namespace lazuli::targets {
namespace {

using namespace ops;
using namespace stablehlo;

void expect(bool condition) { require(condition, "Lazuli does not read this form of the op"); }

std::string nameOf(Operation* op) {
  return op->getName().getDialectNamespace() == "stablehlo" ? op->getName().stripDialect().str()
                                                            : "";
}

RankedTensorType tensorTypeOf(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  require(type && dtypeOfElement(type.getElementType()),
          "needs ranked tensors of PyTorch's dtypes");
  return type;
}

std::optional<Fn> functionOf(Operation* op) {
  if (nameOf(op) == kLogicalShift) return Fn::Shr;
  for (const auto& [fn, name] : kFunctionOps)
    if (name == nameOf(op)) return fn;
  return {};
}

/// One op, with what its operands have become.
struct Call {
  const Tensor& operator[](size_t i) const { return expect(i < operands.size()), operands[i]; }

  std::string text(StringRef name) const {
    auto own = op->getAttrOfType<OpaqueAttr>(name);
    return own ? own.getAttrData().str() : "";
  }

  int64_t integer(StringRef name) const {
    auto number = op->getAttrOfType<IntegerAttr>(name);
    return expect(bool(number)), number.getValue().sextOrTrunc(64).getSExtValue();
  }

  /// `count` values, which are all `otherwise` if the attribute is missing.
  Ints ints(StringRef name, int64_t count = -1, int64_t otherwise = 0) const {
    auto list = op->getAttrOfType<DenseI64ArrayAttr>(name);
    expect(list ? count < 0 || list.size() == count : count >= 0 && !op->hasAttr(name));
    return list ? list.asArrayRef().vec() : Ints(count, otherwise);
  }

  /// The margins before and after the last `count` of the first operand's dimensions.
  std::pair<Shape, Shape> padding(int64_t count) const {
    Shape low((*this)[0].rank()), high = low;
    if (!op->hasAttr("padding")) return {low, high};
    auto margins = op->getAttrOfType<DenseIntElementsAttr>("padding");
    expect(margins && margins.size() == 2 * count && margins.getElementType().isInteger(64));
    for (int64_t i = 0; i < count; ++i) {
      low.end()[i - count] = margins.getValues<APInt>()[2 * i].getSExtValue();
      high.end()[i - count] = margins.getValues<APInt>()[2 * i + 1].getSExtValue();
    }
    return {low, high};
  }

  RankedTensorType type() const {
    return expect(op->getNumResults() > 0), tensorTypeOf(op->getResult(0));
  }
  DType dtype() const { return *dtypeOfElement(type().getElementType()); }

  /// The one op of the region, which must take the region's first two arguments. Null if the region
  /// only returns the second.
  Operation* regionOp() const {
    expect(op->getNumRegions() == 1 && op->getRegion(0).hasOneBlock() &&
           op->getRegion(0).getNumArguments() >= 2);
    Block& block = op->getRegion(0).front();
    expect(!block.empty() && block.back().getNumOperands() == 1);
    if (block.back().getOperand(0) == block.getArgument(1)) return nullptr;
    Operation* inner = block.back().getOperand(0).getDefiningOp();
    expect(inner && llvm::equal(inner->getOperands(), block.getArguments().take_front(2)));
    return inner;
  }

  std::optional<Fn> combiner() const {
    if (!regionOp()) return {};
    std::optional<Fn> fn = functionOf(regionOp());
    if (dtype() == DType::Bool && (fn == Fn::Or || fn == Fn::And))
      return fn == Fn::Or ? Fn::Max : Fn::Min;
    return expect(fn && isCombiner(*fn)), fn;
  }

  Operation* op;
  Tensors operands;
};

class Reader {
 public:
  explicit Reader(func::FuncOp function)
      : function_(function), builder_(function.getContext()), emission_(builder_) {}

  LogicalResult run() {
    auto body = std::make_unique<Block>();
    builder_.setInsertionPointToEnd(body.get());
    at_ = function_;
    try {
      require(function_.getBody().hasOneBlock(), "needs a body of one block");
      Tensors arguments;
      int symbols = 0;
      for (BlockArgument argument : function_.getArguments()) {
        RankedTensorType type = tensorTypeOf(argument);
        auto bound = function_.getArgAttrOfType<prim::SizesAttr>(argument.getArgNumber(),
                                                                 attribute::kBoundSizes);
        Shape shape;
        for (int64_t extent : type.getShape())
          shape.push_back(ShapedType::isDynamic(extent) ? Size::symbol(symbols++) : extent);
        arguments.push_back(fromValue(
            body->addArgument(prim::tensorType(builder_.getContext(), bound ? bound.shape() : shape,
                                               *dtypeOfElement(type.getElementType())),
                              argument.getLoc())));
      }
      builder_.create<func::ReturnOp>(
          function_.getLoc(),
          llvm::map_to_vector(readRegion(function_.getBody(), arguments), toValue));
    } catch (const Error& error) {
      return emitError(at_->getLoc()) << at_->getName() << ": " << error.what();
    }
    replaceBody(function_, std::move(body));
    return success();
  }

 private:
  Tensors lookup(ValueRange values) const {
    Tensors tensors;
    for (Value value : values) {
      require(values_.contains(value), "uses a value before it is made");
      tensors.push_back(values_.at(value));
    }
    return tensors;
  }

  Tensors readRegion(Region& region, const Tensors& arguments) {
    expect(region.hasOneBlock() && !region.front().empty() &&
           region.getNumArguments() == arguments.size());
    for (auto [argument, tensor] : llvm::zip(region.getArguments(), arguments))
      values_.insert_or_assign(argument, tensor);
    for (Operation& op : llvm::drop_end(region.front())) {
      at_ = &op;
      emission_.location = op.getLoc();
      Call call{&op, lookup(op.getOperands())};
      Tensors results = read(call);
      expect(results.size() == op.getNumResults());
      for (auto [value, result] : llvm::zip(op.getResults(), results)) {
        RankedTensorType type = tensorTypeOf(value);
        require(dtypeOfElement(type.getElementType()) == result.dtype &&
                    std::ranges::equal(type.getShape(), result.shape,
                                       [](int64_t extent, Size size) {
                                         return ShapedType::isDynamic(extent) || size == extent;
                                       }),
                "gives {} of shape {}, which is not the declared type", result.dtype, result.shape);
        values_.insert_or_assign(value, result);
      }
      if (std::optional<Shape> sizes =
              op.getNumResults() == 1 ? sizesFrom(call, results[0]) : std::nullopt)
        sizes_[op.getResult(0)] = *sizes;
    }
    return lookup(region.front().back().getOperands());
  }

  /// The elements of a small tensor of integers, if they follow from the arguments' shapes.
  std::optional<Shape> sizesFrom(const Call& call, const Tensor& result) const {
    std::string name = nameOf(call.op);
    if (call.dtype() != DType::Int64 && call.dtype() != DType::Int32) return {};
    if (name == "get_dimension_size") return Shape{call[0].size(call.integer("dimension"))};
    Shape all;
    if (name == "constant" && call.type().getNumElements() <= 64) {
      for (const APInt& value :
           call.op->getAttrOfType<DenseElementsAttr>("value").getValues<APInt>())
        all.push_back(value.getSExtValue());
      return all;
    }
    for (Value operand : call.op->getOperands()) {
      if (!sizes_.contains(operand)) return computedSize(result);
      llvm::append_range(all, sizes_.at(operand));
    }
    if (name == "reshape" || (name == "convert" && call.dtype() == DType::Int64) ||
        (name == "concatenate" && call[0].rank() == 1))
      return all;
    if (call.type().getRank() != 0 || all.size() != 2) return computedSize(result);
    Size a = all[0], b = all[1];
    if (name == "add") return Shape{a + b};
    if (name == "subtract") return Shape{a - b};
    if (name == "multiply") return Shape{a * b};
    if (name == "maximum") return Shape{larger(a, b)};
    if ((name != "divide" && name != "remainder") || b == 0) return computedSize(result);
    Size quotient = (a < 0) == (b < 0) ? a / b : -(-a / b);
    return Shape{name == "divide" ? quotient : a - quotient * b};
  }

  /// For arithmetic that is no polynomial, such as that on floats. It holds for these sizes alone.
  static std::optional<Shape> computedSize(const Tensor& result) {
    if (!prim::evaluateOnSizes(toValue(result), std::mem_fn(&Size::example))) return {};
    return Shape{int64_t(*prim::evaluateOnSizes(toValue(result), std::mem_fn(&Size::pinned)))};
  }

  Shape sizesOf(const Call& call, unsigned operand) const {
    require(operand < call.op->getNumOperands() && sizes_.contains(call.op->getOperand(operand)),
            "needs sizes that follow from the arguments' shapes");
    return sizes_.at(call.op->getOperand(operand));
  }

  /// One size for each dimension of the first operand, from an attribute or else an operand.
  Shape perDimension(const Call& call, StringRef attribute, unsigned operand) const {
    Shape sizes =
        call.op->hasAttr(attribute) ? toShape(call.ints(attribute)) : sizesOf(call, operand);
    return expect(std::ssize(sizes) == call[0].rank()), sizes;
  }

  /// A dynamic op has its result's shape as its last operand.
  Shape resultShape(const Call& call) const {
    Shape shape = nameOf(call.op).starts_with("dynamic_")
                      ? sizesOf(call, call.op->getNumOperands() - 1)
                      : toShape(call.type().getShape().vec());
    return requireValid(shape), shape;
  }

  Tensors read(const Call& call) {
    std::string name = nameOf(call.op);
    MutableArrayRef<Region> regions = call.op->getRegions();
    if (name == "sort") return sort(call);
    if (name == "if") {
      expect(regions.size() == 2);
      return branch(
          call[0], [&] { return readRegion(regions[0], {}); },
          [&] { return readRegion(regions[1], {}); });
    }
    if (name != "while") return {readSingle(name, call)};
    expect(regions.size() == 2);
    auto withCondition = [&](Tensors state) {
      Tensors flag = readRegion(regions[0], state);
      expect(flag.size() == 1);
      return state.insert(state.begin(), flag[0]), state;
    };
    Tensors results = loop(withCondition(call.operands), [&](const Tensors& state) {
      return withCondition(readRegion(regions[1], {state.begin() + 1, state.end()}));
    });
    return {results.begin() + 1, results.end()};
  }

  Tensor readSingle(std::string name, const Call& call) {
    if (std::optional<Fn> fn = functionOf(call.op)) {
      expect(call.operands.size() == describe(*fn).arity &&
             (fn != Fn::Shr || (name == kLogicalShift) == isUnsigned(call.dtype())));
      return map(*fn, call.operands, call.dtype());
    }
    if (name == "dynamic_update_slice") return updateSlice(call);
    if (name.starts_with("dynamic_") && name != "dynamic_slice")
      name = name.substr(name.find('_') + 1);
    if (name == "constant") return constant(call);
    if (name == "logistic")
      return expect(isFloat(call.dtype())),
             sigmoid(call[0].to(widened(call.dtype()))).to(call.dtype());
    if (name == "optimization_barrier") return call[0];
    if (name == "compare") return compare(call);
    if (name == "get_dimension_size")
      return literal(call[0].size(call.integer("dimension")), DType::Int32);
    if (name == "reshape") return reshape(call[0], resultShape(call));
    if (name == "transpose") return transpose(call[0], call.ints("permutation"));
    if (name == "reverse") return flip(call[0], wrapDims(call.ints("dimensions"), call[0].rank()));
    if (name == "concatenate")
      return expect(call[0].rank() > 0),
             concat(call.operands, wrapDim(call.integer("dimension"), call[0].rank()));
    if (name == "reduce" || name == "reduce_window")
      return reduction(call, name == "reduce_window");
    if (name == "convolution") return convolution(call);
    if (name == "gather" || name == "scatter") return moveRows(call, name == "scatter");
    if (name == "dot_general" && call.text("dot_dimension_numbers") == kByTransposed)
      return matmul(factor(call, 0), transpose(factor(call, 1), {1, 0})).to(call.dtype());
    if (name == "dot_general")
      return expect(call.text("dot_dimension_numbers") == matmulDimensions(call[0].rank())),
             matmul(factor(call, 0), factor(call, 1)).to(call.dtype());
    if (name == "iota") {
      Shape shape = resultShape(call);
      expect(!shape.empty());
      return full(shape,
                  positions(shape, wrapDim(call.integer("iota_dimension"), std::ssize(shape))),
                  call.dtype());
    }
    if (name == "broadcast_in_dim") {
      Shape shape = resultShape(call), aligned(shape.size(), 1);
      Ints dims = call.ints("broadcast_dimensions", call[0].rank());
      expect(dims == wrapDims(dims, std::ssize(shape)));
      for (auto [dim, extent] : llvm::zip(dims, call[0].shape)) aligned[dim] = extent;
      return broadcast(reshape(call[0], aligned), shape);
    }
    if (name == "pad") {
      expect(same(perDimension(call, "interior_padding", 4), Shape(call[0].rank())));
      return pad(call[0], call[1], perDimension(call, "edge_padding_low", 2),
                 perDimension(call, "edge_padding_high", 3));
    }
    require(name == "slice" || name == "real_dynamic_slice", "Lazuli does not read this op");
    Shape starts = perDimension(call, "start_indices", 1),
          counts = perDimension(call, "limit_indices", 2), steps = perDimension(call, "strides", 3);
    for (auto [start, count, step, extent] : llvm::zip(starts, counts, steps, call[0].shape)) {
      require(start >= 0 && start <= count && count <= extent && step > 0,
              "reaches outside the shape {}", call[0].shape);
      count = ceilDiv(count - start, step);
    }
    return slice(call[0], starts, counts, steps);
  }

  Tensor updateSlice(const Call& call) const {
    int64_t rank = call[0].rank();
    expect(std::ssize(call.operands) == rank + 2 && call[1].rank() == rank &&
           call[1].dtype == call[0].dtype);
    Shape starts;
    for (int64_t dim = 0; dim < rank; ++dim) {
      Shape start = sizesOf(call, unsigned(dim + 2));
      expect(start.size() == 1);
      require(start[0] >= 0 && start[0] + call[1].shape[dim] <= call[0].shape[dim],
              "reaches outside the shape {}", call[0].shape);
      starts.push_back(start[0]);
    }
    return update(call[0], call[1], starts, Shape(rank, 1));
  }

  Tensor constant(const Call& call) const {
    auto elements = call.op->getAttrOfType<DenseIntOrFPElementsAttr>("value");
    expect(elements && elements.getType() == call.type());
    Tensors numbers;
    for (Attribute element : elements.getValues<Attribute>()) {
      auto real = dyn_cast<FloatAttr>(element);
      Number number = real ? Number(real.getValueAsDouble())
                           : Size(cast<IntegerAttr>(element).getValue().getSExtValue());
      numbers.push_back(literal(number, call.dtype()));
      if (elements.isSplat()) return broadcast(numbers[0], resultShape(call));
      numbers.back() = flat(numbers.back());
    }
    return numbers.empty() ? full(resultShape(call), 0, call.dtype())
                           : reshape(concat(numbers, 0), resultShape(call));
  }

  static Tensor compare(const Call& call) {
    expect(call.text("compare_type") != kTotalOrder);
    std::string wanted = call.text("comparison_direction");
    for (const auto& [fn, name] : kDirections)
      if (wanted == direction(name)) return binary(fn, call[0], call[1]);
    expect(wanted == direction("GT") || wanted == direction("GE"));
    return wanted == direction("GT") ? call[0] > call[1] : call[0] >= call[1];
  }

  static Tensor reduction(const Call& call, bool overWindows) {
    std::optional<Fn> fn = call.combiner();
    Tensor x = call[0];
    int64_t rank = x.rank();
    expect(fn && call.operands.size() == 2);
    Ints dims = overWindows ? range(rank, 2 * rank) : wrapDims(call.ints("dimensions"), rank);
    if (overWindows) {
      Ints taps = call.ints("window_dimensions", rank),
           strides = call.ints("window_strides", rank, 1),
           dilations = call.ints("window_dilations", rank, 1);
      expect(!call.op->hasAttr("base_dilations") &&
             llvm::all_of(llvm::concat<int64_t>(taps, strides, dilations),
                          [](int64_t value) { return value > 0; }));
      auto [low, high] = call.padding(rank);
      x = windows(pad(x, call[1], low, high), toShape(taps), strides, dilations);
    }
    return binary(*fn, squeeze(reduce(*fn, x, dims), dims), call[1]);
  }

  /// Integers are summed in the result's type.
  static Tensor factor(const Call& call, size_t number) {
    return isFloat(call[number].dtype) ? call[number] : call[number].to(call.dtype());
  }

  static Tensor convolution(const Call& call) {
    int64_t count = call[0].rank() - 2;
    expect(count >= 1 && count <= 3 &&
           call.text("dimension_numbers") == convolutionDimensions(count + 2) &&
           call.integer("batch_group_count") == 1 && !call.op->hasAttr("window_reversal"));
    Tensor x = call[0];
    Shape spread = x.shape, steps(x.rank(), 1);
    for (auto [i, step] : llvm::enumerate(call.ints("lhs_dilation", count, 1))) {
      expect(step > 0);
      steps[i + 2] = step;
      spread[i + 2] = (spread[i + 2] - 1) * step + 1;
    }
    x = update(full(spread, 0, x.dtype), x, Shape(x.rank()), steps);
    auto [low, high] = call.padding(count);
    Ints padding(count);
    if (same(low, high) && std::ranges::min(low) >= 0)
      padding = evaluate({low.begin() + 2, low.end()}, {});
    else
      x = pad(x, 0, low, high);
    return conv(x.to(factor(call, 0).dtype), factor(call, 1),
                {call.ints("window_strides", count, 1), padding,
                 call.ints("rhs_dilation", count, 1), call.integer("feature_group_count")})
        .to(call.dtype());
  }

  Tensor moveRows(const Call& call, bool writes) const {
    const Tensor &table = call[0], &rows = call[1];
    expect(table.rank() == 2 && rows.rank() == 2 && rows.shape[1] == 1 &&
           category(rows.dtype) == 1);
    Indexing indexing{{rows.shape[0], table.shape[1]}, {-1, 1}, {rows}};
    if (!writes) {
      expect(call.text("dimension_numbers") == kRowGather &&
             perDimension(call, "slice_sizes", 2) == Shape{1, table.shape[1]});
      return gather(table, indexing);
    }
    // A row that is out of range is skipped, which a spare one does.
    expect(call.text("scatter_dimension_numbers") == kRowScatter && call.operands.size() == 3);
    Size height = table.shape[0];
    indexing.indices[0] = where(rows < 0, height, rows.to(DType::Int64));
    return narrow(scatter(pad(table, 0, {0, 0}, {1, 0}), indexing, call[2], call.combiner()), 0, 0,
                  height);
  }

  static Tensors sort(const Call& call) {
    Call comparison{call.regionOp()};
    expect(comparison.op && nameOf(comparison.op) == "compare" && call[0].rank() > 0);
    std::string wanted = comparison.text("comparison_direction");
    expect(wanted == direction("LT") || wanted == direction("GT"));
    int64_t dim = wrapDim(call.integer("dimension"), call[0].rank());
    Indexing order =
        elementsAt(argsort(call[0], dim, wanted == direction("GT"), call[0].shape[dim]), dim);
    Tensors results;
    for (const Tensor& operand : call.operands)
      results.push_back((expect(operand.shape == call[0].shape), gather(operand, order)));
    return results;
  }

  func::FuncOp function_;
  OpBuilder builder_;
  Emission emission_;
  Operation* at_ = nullptr;
  DenseMap<Value, Tensor> values_;
  DenseMap<Value, Shape> sizes_;
};

struct ReadStableHlo : PassWrapper<ReadStableHlo, OperationPass<func::FuncOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ReadStableHlo)
  StringRef getArgument() const override { return "stablehlo-to-prim"; }
  StringRef getDescription() const override { return "Read StableHLO back into primitives"; }
  void getDependentDialects(DialectRegistry& registry) const override {
    registry.insert<prim::PrimDialect>();
  }
  void runOnOperation() override {
    if (failed(Reader(getOperation()).run())) signalPassFailure();
  }
};

}  // namespace

std::unique_ptr<Pass> createReadStableHlo() { return std::make_unique<ReadStableHlo>(); }

}  // namespace lazuli::targets
