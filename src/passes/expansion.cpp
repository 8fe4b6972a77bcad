#include "passes/expansion.h"

#include "passes/rewrite_pass.h"

using namespace mlir;

namespace lazuli::passes {
namespace {

struct ExpansionPass : RewritePass<ExpansionPass> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ExpansionPass)
  explicit ExpansionPass(const Expansion& expansion) : expansion(expansion) {}
  StringRef getArgument() const override { return expansion.name; }
  StringRef getDescription() const override { return expansion.description; }
  auto rewriter() const { return expansion.expand; }
  const Expansion& expansion;
};

}  // namespace

std::span<const Expansion* const> allExpansions() {
  static constexpr std::array kAll{
      &kExpandArgsort,  &kExpandContractions, &kExpandConvGradients, &kExpandDetection,
      &kExpandDivision, &kExpandErf,          &kExpandFunctions,     &kExpandIndexing,
      &kExpandPut,      &kExpandReversals,    &kExpandScan,          &kExpandSteps,
      &kExpandThreefry, &kExpandUpdate,       &kExpandWindows,       &kGuardIntegers,
      &kRemoveEmpty,    &kWidenOperands,      &kWidenAllButWeights,  &kWidenFloat16ButWeights};
  return kAll;
}

std::unique_ptr<Pass> create(const Expansion& expansion) {
  return std::make_unique<ExpansionPass>(expansion);
}

Tensor unbroadcast(Value value) {
  auto repeat = value.getDefiningOp<prim::BroadcastOp>();
  if (!repeat) return fromValue(value);
  Shape shape = prim::shapeOf(repeat.getInput());
  shape.insert(shape.begin(), prim::rankOf(value) - shape.size(), 1);
  return reshape(fromValue(repeat.getInput()), shape);
}

Tensor binaryLogarithm(const Tensor& x) {
  Tensor rough = log(x) * std::numbers::log2e,
         whole = where(abs(rough) < kInfinity, floor(rough + 0.5), 0);
  return where(pow(2, whole) == x, whole, rough);
}

ConvGeometry geometryOf(Operation* op) {
  auto ints = [&](StringRef name) {
    return op->getAttrOfType<DenseI64ArrayAttr>(name).asArrayRef().vec();
  };
  return {ints("strides"), ints("padding"), ints("dilations"),
          op->getAttrOfType<IntegerAttr>("groups").getInt()};
}

/// Spreads the gradient out by the strides, and convolves it with the mirrored filter.
Convolution gradInputAsConvolution(Operation* op) {
  Tensor grad = operandOf(op, 0), filter = operandOf(op, 1);
  ConvGeometry geometry = geometryOf(op);
  int64_t rank = grad.rank();
  Shape input = resultShape(op), spread = grad.shape, steps(rank, 1), low(rank), high(rank),
        mirrored = filter.shape;
  for (int64_t dim = 2; dim < rank; ++dim) {
    steps[dim] = geometry.strides[dim - 2];
    spread[dim] = (spread[dim] - 1) * steps[dim] + 1;
    low[dim] = (filter.shape[dim] - 1) * geometry.dilations[dim - 2] - geometry.padding[dim - 2];
    high[dim] = input[dim] + geometry.padding[dim - 2] - spread[dim];
  }
  mirrored[0] = input[1];
  mirrored[1] = grad.shape[1] / geometry.groups;
  return {
      pad(update(full(spread, 0, grad.dtype), grad, Shape(rank), steps), 0, low, high),
      reshape(swapDims(splitDim(flip(filter, range(2, rank)), 0, geometry.groups), 1, 2), mirrored),
      {Ints(rank - 2, 1), Ints(rank - 2, 0), geometry.dilations, geometry.groups}};
}

bool isMaxPool(Operation* op) {
  auto pool = dyn_cast_or_null<prim::WindowsOp>(op);
  if (!pool || pool.getDilations().vec() != Ints{1, 1} || !isFloat(prim::dtypeOf(pool)))
    return false;
  Shape shape = prim::shapeOf(pool);
  return isConstant({shape.end() - 2, shape.end()}) &&
         llvm::all_of(op->getUsers(), [&](Operation* user) {
           auto maxima = dyn_cast<prim::ReduceOp>(user);
           return maxima && maxima.getFunction() == Fn::Max &&
                  maxima.getDims().vec() == range(std::ssize(shape) - 2, std::ssize(shape));
         });
}

}  // namespace lazuli::passes
