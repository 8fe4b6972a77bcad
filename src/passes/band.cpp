#include "passes/band.h"

#include <llvm/ADT/TypeSwitch.h>

#include "passes/expansion.h"

namespace lazuli::passes {
namespace {

using prim::rankOf;
using prim::shapeOf;

Size elementsAfter(const Shape& shape, int64_t dim) {
  return numel({shape.begin() + dim + 1, shape.end()});
}

/// The shape in which the band has a dimension of its own, with the starts of the band in that.
struct Unfolded {
  Unfolded(const Band& band, const Shape& shape) : whole(shape) {
    int64_t dim = band.dimIn(shape).value();
    const Size after = band.inner.dividedExactly(elementsAfter(shape, dim)).value(),
               before = shape[dim].dividedExactly(band.extent * after).value();
    whole[dim] = band.extent;
    if (!after.same(1)) whole.insert(whole.begin() + dim + 1, after);
    if (!before.same(1)) whole.insert(whole.begin() + dim++, before);
    part = whole, starts.resize(whole.size(), 0), steps.resize(whole.size(), 1);
    part[dim] = band.count, starts[dim] = band.start;
  }

  Shape whole, part, starts, steps;
};

/// The dimension of each operand that `dim` of the result follows, or -1 if it has none.
using OperandDims = std::optional<Ints>;

/// As broadcasting aligns them.
int64_t dimFromEnd(mlir::Value operand, int64_t rank, int64_t dim) {
  const int64_t own = dim - rank + rankOf(operand);
  return own < 0 || shapeOf(operand)[own].same(1) ? -1 : own;
}

OperandDims dimsBehindComposite(prim::CompositeOp op, int64_t dim) {
  const int64_t rank = rankOf(op.getResult(0));
  // Dropout draws by position.
  const bool isAttention = op.getKind() == "attention" &&
                           op.getSettings().getAs<mlir::FloatAttr>("dropout").getValue().isZero();
  const bool isMatmul = op.getKind() == "quantized_contraction" && op.list("strides").empty();
  if (dim != rank - 2 || !(isAttention || isMatmul)) return {};
  Ints dims;
  for (mlir::OpOperand& use : op->getOpOperands()) {
    const bool hasRows = llvm::is_contained<llvm::StringRef>(
        {"query", "mask", "input", "input_zero"}, op.roleOf(use));
    dims.push_back(hasRows ? dimFromEnd(use.get(), rank, dim) : -1);
  }
  return dims;
}

OperandDims dimsBehind(Operation* op, int64_t dim) {
  const int64_t rank = rankOf(op->getResult(0));
  auto allIf = [&](bool isFollowed) {
    return isFollowed ? OperandDims(Ints(op->getNumOperands(), dim)) : std::nullopt;
  };
  return llvm::TypeSwitch<Operation*, OperandDims>(op)
      .Case([&](prim::MapOp) { return allIf(true); })
      .Case(
          [&](prim::ReduceOp reduce) { return allIf(!llvm::is_contained(reduce.getDims(), dim)); })
      .Case([&](prim::ConcatOp concat) { return allIf(int64_t(concat.getDim()) != dim); })
      .Case([&](prim::SliceOp slice) {
        return allIf(slice.getSteps()[dim].same(1) &&
                     shapeOf(slice)[dim].same(shapeOf(slice.getInput())[dim]));
      })
      .Case([&](prim::TransposeOp transpose) { return Ints{transpose.getDims()[dim]}; })
      .Case(
          [&](prim::BroadcastOp repeat) { return Ints{dimFromEnd(repeat.getInput(), rank, dim)}; })
      // Fewer columns would take a second packed copy of a weight.
      .Case([&](prim::MatmulOp) {
        return dim == rank - 2 ? OperandDims(Ints{dim, -1}) : allIf(dim < rank - 2);
      })
      .Case([&](prim::CompositeOp composite) { return dimsBehindComposite(composite, dim); })
      .Default(OperandDims());
}

}  // namespace

std::optional<Band> Band::ofWindow(const Shape& whole, const Shape& window, const Shape& starts,
                                   const Shape& steps) {
  // The example of a size that varies decides nothing, so that equal graphs get equal kernels.
  constexpr int64_t kUsualLength = 128;
  std::optional<Band> best;
  double leastShare = 0.5;
  for (int64_t dim = std::ssize(whole); dim-- > 0;) {
    if (window[dim].same(0)) return {};
    if (!window[dim].isConstant() || !steps[dim].same(1)) continue;
    const double share = double(window[dim].example()) /
                         double(whole[dim].isConstant() ? whole[dim].example() : kUsualLength);
    if (share > leastShare) continue;
    leastShare = share;
    best = Band{whole[dim], elementsAfter(whole, dim), starts[dim], window[dim]};
  }
  return best;
}

bool Band::same(const Band& other) const {
  return extent.same(other.extent) && inner.same(other.inner) && start.same(other.start) &&
         count.same(other.count);
}

std::optional<int64_t> Band::dimIn(const Shape& shape) const {
  for (int64_t dim = std::ssize(shape); dim-- > 0;)
    if (std::optional<Size> after = inner.dividedExactly(elementsAfter(shape, dim));
        after && shape[dim].dividedExactly(extent * *after))
      return dim;
  return {};
}

Shape Band::narrowed(Shape shape) const {
  Size& length = shape[dimIn(shape).value()];
  length = length.dividedExactly(extent).value() * count;
  return shape;
}

Band Band::moved(const Shape& from, const Shape& to, int64_t dim) const {
  const Size after = inner.dividedExactly(elementsAfter(from, dimIn(from).value())).value();
  return {extent, after * elementsAfter(to, dim), start, count};
}

mlir::Value Band::read(mlir::Value whole) const {
  const Shape shape = shapeOf(whole);
  // The planner knows a bias by its broadcast.
  if (auto repeat = whole.getDefiningOp<prim::BroadcastOp>())
    if (std::optional<OperandBands> behind = bandsBehind(repeat, *this)) {
      const std::optional<Band>& own = behind->front();
      return resized(repeat, own ? own->read(repeat.getInput()) : repeat.getInput(),
                     narrowed(shape));
    }
  const Unfolded unfolded(*this, shape);
  return toValue(reshape(slice(reshape(fromValue(whole), unfolded.whole), unfolded.starts,
                               unfolded.part, unfolded.steps),
                         narrowed(shape)));
}

mlir::Value Band::padded(mlir::Value part, const Shape& shape) const {
  const Unfolded unfolded(*this, shape);
  return toValue(reshape(place(reshape(fromValue(part), unfolded.part),
                               full({}, 0, prim::dtypeOf(part)), unfolded.starts, unfolded.whole),
                         shape));
}

std::optional<OperandBands> bandsBehind(Operation* op, const Band& result) {
  if (op->getNumResults() != 1) return {};
  const Shape shape = resultShape(op);
  const std::optional<int64_t> dim = result.dimIn(shape);
  if (!dim) return {};
  OperandBands bands;
  if (isa<prim::ReshapeOp>(op)) {
    bands.emplace_back(result);
  } else if (const OperandDims dims = dimsBehind(op, *dim)) {
    for (auto [operand, own] : llvm::zip(op->getOperands(), *dims))
      bands.push_back(own < 0 ? std::nullopt
                              : std::optional(result.moved(shape, shapeOf(operand), own)));
  } else {
    return {};
  }
  for (auto [operand, band] : llvm::zip(op->getOperands(), bands))
    if (band && !band->dimIn(shapeOf(operand))) return {};
  return bands;
}

llvm::SmallVector<mlir::Value> narrowedOperands(
    Operation* op, const OperandBands& bands,
    const llvm::DenseMap<mlir::Value, mlir::Value>& parts) {
  llvm::SmallVector<mlir::Value> operands;
  for (auto [operand, band] : llvm::zip(op->getOperands(), bands)) {
    mlir::Value part = parts.lookup(operand);
    operands.push_back(part ? part : band ? band->read(operand) : operand);
  }
  return operands;
}

mlir::Value resized(Operation* op, llvm::ArrayRef<mlir::Value> operands, const Shape& shape) {
  Operation* copy = currentEmission()->builder.cloneWithoutRegions(*op);
  copy->setOperands(operands);
  mlir::Value result = copy->getResult(0);
  result.setType(prim::tensorType(op->getContext(), shape, prim::dtypeOf(result)));
  // As the builder does, since the planner expects no reduction of one element, for one.
  llvm::SmallVector<mlir::Value> folded;
  if (copy->getNumRegions() || failed(currentEmission()->builder.tryFold(copy, folded)) ||
      folded.empty())
    return result;
  copy->erase();
  return folded[0];
}

}  // namespace lazuli::passes
