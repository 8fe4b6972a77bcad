#include "passes/expansion.h"

#include "passes/rewrite_pass.h"

using namespace mlir;

namespace lazuli::passes {
namespace {

struct ExpansionPass : RewritePass<ExpansionPass> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ExpansionPass)
  ExpansionPass(const Expansion& expansion, Stays stays)
      : expansion(expansion), stays(std::move(stays)) {}
  StringRef getArgument() const override { return expansion.name; }
  StringRef getDescription() const override { return expansion.description; }
  auto rewriter() const {
    return
        [this](Operation* op) { return stays && stays(op) ? Replacement() : expansion.expand(op); };
  }
  const Expansion& expansion;
  Stays stays;
};

}  // namespace

std::span<const Expansion* const> allExpansions() {
  static constexpr std::array kAll{&kDequantizeAfterGather,
                                   &kExpandArgsort,
                                   &kExpandContractions,
                                   &kExpandConvGradients,
                                   &kExpandDetection,
                                   &kExpandDivision,
                                   &kExpandErf,
                                   &kExpandFunctions,
                                   &kExpandIndexing,
                                   &kExpandIndexingInPlace,
                                   &kExpandPut,
                                   &kExpandReversals,
                                   &kExpandScan,
                                   &kExpandSteps,
                                   &kExpandThreefry,
                                   &kExpandThreefryWithoutOverflow,
                                   &kExpandUpdate,
                                   &kExpandWindows,
                                   &kGuardIntegers,
                                   &kRecognizeQuantized,
                                   &kRemoveEmpty,
                                   &kWidenOperands,
                                   &kWidenAllButWeights,
                                   &kWidenFloat16ButWeights};
  return kAll;
}

std::unique_ptr<Pass> create(const Expansion& expansion, Stays stays) {
  return std::make_unique<ExpansionPass>(expansion, std::move(stays));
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

std::vector<std::pair<Size, Size>> marginsOfPooling(prim::CompositeOp op) {
  Shape image = prim::shapeOf(op.getOperand(0)), pooled = prim::shapeOf(op.getResult(0));
  std::vector<std::pair<Size, Size>> margins;
  size_t dim = image.size() - op.list("window").size();
  for (auto [taps, stride, dilation, low] :
       llvm::zip(op.list("window"), op.list("strides"), op.list("dilations"), op.list("padding"))) {
    Size end = (pooled[dim] - 1) * stride + (taps - 1) * dilation + 1 - low;
    margins.emplace_back(low, op.flag("ceil_mode") ? Size::maximum(end - image[dim], 0) : low);
    ++dim;
  }
  return margins;
}

Value untransposed(Value matrix) {
  auto transpose = matrix.getDefiningOp<prim::TransposeOp>();
  return transpose && transpose.getDims().vec() == Ints{1, 0} ? transpose.getInput() : Value();
}

bool isAbsorbedByMatmuls(Value value) {
  return untransposed(value) && llvm::all_of(value.getUses(), [](OpOperand& use) {
           return isa<prim::MatmulOp>(use.getOwner()) && use.getOperandNumber() == 1 &&
                  prim::zeroPointOf(use.getOwner()) == 0;
         });
}

bool isPerChannel(Value value) {
  auto repeat = value.getDefiningOp<prim::BroadcastOp>();
  Shape shape = prim::shapeOf(repeat ? repeat.getInput() : value);
  shape.insert(shape.begin(), prim::rankOf(value) - shape.size(), 1);
  return numel(shape).same(shape[1]);
}

}  // namespace lazuli::passes
