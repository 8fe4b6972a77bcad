// Verifiers. They reject what is wrong for every value of the symbols; guards see to the rest.

#include "ir/prim.h"

using namespace mlir;

namespace lazuli::prim {
namespace {

bool mayEqual(Size a, Size b) { return !a.isConstant() || !b.isConstant() || a.same(b); }
bool mayEqual(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](Size x, Size y) { return mayEqual(x, y); });
}
bool mayLieIn(Size position, Size extent) {
  return !position.isConstant() || !extent.isConstant() || (position >= 0 && position < extent);
}

LogicalResult expect(Operation* op, bool condition, const char* message) {
  return condition ? success() : op->emitOpError(message);
}

LogicalResult verifySlice(Operation* op, Value whole, Value part, const Shape& starts,
                          const Shape& steps) {
  Shape outer = shapeOf(whole), inner = shapeOf(part);
  if (!llvm::all_equal({outer.size(), inner.size(), starts.size(), steps.size()}))
    return op->emitOpError("needs a start and a step for each dimension");
  for (auto [extent, count, start, step] : llvm::zip(outer, inner, starts, steps))
    if (count.isConstant() && !count.same(0) &&
        !(mayLieIn(start, extent) && mayLieIn(start + (count - 1) * step, extent)))
      return op->emitOpError("reaches outside its tensor");
  return success();
}

LogicalResult verifyIndexing(Operation* op, Value table, Value items, ValueRange indices,
                             ArrayRef<int64_t> follows) {
  Shape extents = shapeOf(table), shape = shapeOf(items);
  if (dtypeOf(table) != dtypeOf(items)) return op->emitOpError("cannot change the dtype");
  if (follows.size() != extents.size() || size_t(llvm::count(follows, -1)) != indices.size())
    return op->emitOpError("needs an index or a dimension to follow for each dimension");
  for (auto [dim, extent] : llvm::zip(follows, extents))
    if (dim != -1 && (dim < 0 || dim >= std::ssize(shape) || !mayLieIn(shape[dim], extent + 1)))
      return op->emitOpError("follows a dimension that is missing or too long");
  for (Value index : indices)
    if (dtypeOf(index) != DType::Int64 || !mayEqual(shapeOf(index), shape))
      return op->emitOpError("needs an int64 index for each element");
  return success();
}

LogicalResult verifyRows(Operation* op, Value table, Value rows, Value items) {
  return expect(op,
                rankOf(table) == 2 && rankOf(rows) == 1 && dtypeOf(rows) == DType::Int64 &&
                    dtypeOf(table) == dtypeOf(items) &&
                    mayEqual(shapeOf(items), {shapeOf(rows)[0], shapeOf(table)[1]}),
                "moves whole rows of a matrix, by an int64 vector");
}

LogicalResult verifyControl(Operation* op) {
  if (!op->getNumOperands() ||
      op->getOperand(0).getType() != tensorType(op->getContext(), {}, DType::Bool))
    return op->emitOpError("needs one bool first");
  for (Region& region : op->getRegions())
    if (!llvm::equal(region.getArgumentTypes(), op->getOperandTypes()) ||
        !isa<YieldOp>(region.front().back()) ||
        !llvm::equal(region.front().back().getOperandTypes(), op->getResultTypes()))
      return op->emitOpError("needs regions that take its operands and yield its results");
  return success();
}

bool isWideFloat(Value value) { return isFloat(dtypeOf(value)) && !isHalf(dtypeOf(value)); }

template <typename Op>
LogicalResult verifyPooling(Op op, Value images, Value bins) {
  Shape x = shapeOf(images), y = shapeOf(bins);
  return expect(op,
                x.size() == 4 && y.size() == 4 && mayEqual(x[1], y[1]) &&
                    mayEqual(shapeOf(op.getRois()), {y[0], 5}) && isWideFloat(images),
                "needs images, regions and bins that agree, in float32 or float64");
}

template <typename Op>
LogicalResult verifyConvolution(Op op, Value input, Value filter, Value output) {
  Shape x = shapeOf(input), w = shapeOf(filter), y = shapeOf(output);
  size_t rank = op.getStrides().size() + 2;
  auto groups = int64_t(op.getGroups());
  if (!llvm::all_equal({rank, x.size(), w.size(), y.size(), op.getPadding().size() + 2,
                        op.getDilations().size() + 2}))
    return op.emitOpError("has ranks that disagree");
  if (groups < 1 || !mayEqual(x[1], w[1] * groups) || !mayEqual(w[0] % groups, 0))
    return op.emitOpError("has channels that do not fit its filter");
  Shape expected{x[0], w[0]};
  for (size_t dim = 2; dim < rank; ++dim) {
    int64_t stride = op.getStrides()[dim - 2], dilation = op.getDilations()[dim - 2];
    if (stride < 1 || dilation < 1) return op.emitOpError("needs positive strides and dilations");
    expected.push_back(
        (x[dim] + 2 * op.getPadding()[dim - 2] - (w[dim] - 1) * dilation - 1) / stride + 1);
  }
  return expect(op, mayEqual(expected, y), "has an output of the wrong shape");
}

}  // namespace

LogicalResult ConstantOp::verify() {
  return expect(*this,
                getType().getRank() == 0 && isa<FloatAttr, IntegerAttr>(getValue()) &&
                    getValue().getType() == getType().getElementType(),
                "must be one number of its dtype");
}

LogicalResult SizeOp::verify() {
  return expect(*this,
                getValue().size() == 1 && getType() == tensorType(getContext(), {}, DType::Int64),
                "must be one int64");
}

LogicalResult IotaOp::verify() {
  DType dtype = dtypeOf(getResult());
  return expect(*this, getType().getRank() == 1 && (dtype == DType::Int32 || dtype == DType::Int64),
                "must be a vector of int32 or int64");
}

LogicalResult MapOp::verify() {
  Fn fn = getFunction();
  if (getInputs().size() != describe(fn).arity)
    return emitOpError("takes ") << describe(fn).arity << " operands";
  for (Value input : getInputs())
    if (!mayEqual(shapeOf(input), shapeOf(getResult()))) return emitOpError("does not broadcast");
  DType from = dtypeOf(getInputs().back()), to = dtypeOf(getResult());
  if (fn == Fn::Cast) return success();
  if (fn == Fn::Bitcast)
    return expect(*this, byteWidth(from) == byteWidth(to) && category(from) && category(to),
                  "needs numbers of one width");
  for (auto [position, input] : llvm::enumerate(getInputs()))
    if (dtypeOf(input) != (fn == Fn::Select && position == 0 ? DType::Bool : from))
      return emitOpError("does not promote");
  bool suits = fn == Fn::Threefry ? from == DType::Int32
               : isFloat(from)    ? !isBitwise(fn)
                                  : !describe(fn).needsFloat;
  return expect(*this, suits && to == (isComparison(fn) ? DType::Bool : from),
                "has the wrong dtype");
}

LogicalResult ReduceOp::verify() {
  if (!isCombiner(getFunction())) return emitOpError("combines by add, mul, max or min");
  Shape shape = shapeOf(getInput());
  for (int64_t dim : getDims()) {
    if (dim < 0 || dim >= std::ssize(shape)) return emitOpError("has no dimension ") << dim;
    shape[dim] = 1;
  }
  return expect(*this, mayEqual(shape, shapeOf(getResult())), "keeps reduced dimensions as 1");
}

LogicalResult ScanOp::verify() {
  return expect(*this,
                isCombiner(getFunction()) && dtypeOf(getInput()) != DType::Bool &&
                    getInput().getType() == getType() && getType().getRank() > 0 &&
                    !isHalf(dtypeOf(getInput())),
                "combines numbers along a dimension, and not in half precision");
}

LogicalResult ArgsortOp::verify() {
  Shape from = shapeOf(getInput()), to = shapeOf(getResult());
  if (from.empty() || to.empty() || !mayLieIn(to.back(), from.back() + 1))
    return emitOpError("gives at most a position for each element");
  to.back() = from.back();
  return expect(
      *this,
      mayEqual(from, to) && dtypeOf(getResult()) == DType::Int64 && !isHalf(dtypeOf(getInput())),
      "gives int64 positions for each row, which is not in half precision");
}

LogicalResult NmsOp::verify() {
  Shape flags = shapeOf(getResult());
  return expect(*this,
                flags.size() == 1 && mayEqual(shapeOf(getBoxes()), {flags[0], 4}) &&
                    isWideFloat(getBoxes()) && dtypeOf(getResult()) == DType::Bool,
                "gives a bool for each box of float32 or float64");
}

LogicalResult RoiAlignOp::verify() { return verifyPooling(*this, getInput(), getResult()); }
LogicalResult RoiAlignGradOp::verify() { return verifyPooling(*this, getResult(), getGrad()); }

bool sumsInResultType(Operation* contraction) {
  if (sumsInt8InInt32(contraction))
    return zeroPointOf(contraction) == int8_t(zeroPointOf(contraction));
  return zeroPointOf(contraction) == 0 &&
         llvm::all_of(contraction->getOperands(), [&](Value operand) {
           return widened(dtypeOf(operand)) == dtypeOf(contraction->getResult(0));
         });
}

LogicalResult MatmulOp::verify() {
  Shape a = shapeOf(getLhs()), b = shapeOf(getRhs());
  if (a.size() < 2 || a.size() != b.size()) return emitOpError("needs matrices of one rank");
  Shape expected = a;
  expected.end()[-2] = a.back();
  expected.back() = a.back() = b.back();
  return expect(*this, mayEqual(expected, b) && mayEqual(a, shapeOf(getResult())),
                "has shapes that cannot be multiplied");
}

LogicalResult ConvOp::verify() {
  return verifyConvolution(*this, getInput(), getFilter(), getResult());
}

LogicalResult ConvGradInputOp::verify() {
  return verifyConvolution(*this, getResult(), getFilter(), getGrad());
}

LogicalResult ConvGradFilterOp::verify() {
  return verifyConvolution(*this, getInput(), getResult(), getGrad());
}

LogicalResult ReshapeOp::verify() {
  return expect(*this, mayEqual(numel(shapeOf(getInput())), numel(shapeOf(getResult()))),
                "changes the number of elements");
}

LogicalResult BroadcastOp::verify() {
  Shape from = shapeOf(getInput()), to = shapeOf(getResult());
  if (from.size() > to.size()) return emitOpError("cannot lower the rank");
  for (auto [before, after] : llvm::zip(llvm::reverse(from), llvm::reverse(to)))
    if (!before.same(1) && !mayEqual(before, after))
      return emitOpError("repeats only extents of 1");
  return success();
}

LogicalResult TransposeOp::verify() {
  Shape shape = shapeOf(getInput());
  return expect(*this,
                isPermutation(getDims().vec(), shape.size()) &&
                    mayEqual(permuted(shape, getDims().vec()), shapeOf(getResult())),
                "must permute its dimensions");
}

LogicalResult SliceOp::verify() {
  return verifySlice(*this, getInput(), getResult(), getStarts(), getSteps());
}

LogicalResult WindowsOp::verify() {
  Shape from = shapeOf(getInput()), to = shapeOf(getResult());
  size_t count = getStrides().size();
  if (count > from.size() || getDilations().size() != count || to.size() != from.size() + count)
    return emitOpError("adds a dimension for each stride");
  for (size_t dim = 0, kept = from.size() - count; dim < from.size(); ++dim) {
    bool fits = dim < kept ? mayEqual(from[dim], to[dim])
                           : mayLieIn((to[dim] - 1) * getStrides()[dim - kept] +
                                          (to[dim + count] - 1) * getDilations()[dim - kept],
                                      from[dim]);
    if (!fits) return emitOpError("reaches outside its tensor");
  }
  return success();
}

LogicalResult PadOp::verify() {
  if (rankOf(getFill()) != 0) return emitOpError("fills with one number");
  return verifySlice(*this, getResult(), getInput(), getLow(), Shape(getLow().size(), 1));
}

LogicalResult ConcatOp::verify() {
  Shape shape = shapeOf(getResult());
  if (getDim() >= shape.size()) return emitOpError("has no dimension ") << getDim();
  Size total;
  for (Value input : getInputs()) {
    Shape part = shapeOf(input);
    if (part.size() == shape.size()) total += std::exchange(part[getDim()], shape[getDim()]);
    if (!mayEqual(part, shape)) return emitOpError("joins tensors that do not line up");
  }
  return expect(*this, mayEqual(total, shape[getDim()]), "has a result of the wrong length");
}

LogicalResult UpdateOp::verify() {
  if (getBase().getType() != getType()) return emitOpError("keeps its base's type");
  return verifySlice(*this, getBase(), getSource(), getStarts(), getSteps());
}

LogicalResult GatherOp::verify() {
  return verifyIndexing(*this, getInput(), getResult(), getIndices(), getFollows());
}

LogicalResult ScatterOp::verify() {
  if (getBase().getType() != getType()) return emitOpError("keeps its base's type");
  if (!isCombiner(getFunction().value_or(Fn::Add)))
    return emitOpError("combines by add, mul, max or min");
  return verifyIndexing(*this, getBase(), getSource(), getIndices(), getFollows());
}

LogicalResult CheckOp::verify() {
  return expect(*this, getCulprit().getType() == tensorType(getContext(), {}, DType::Int64),
                "takes one int64");
}

LogicalResult BindOp::verify() {
  return expect(*this,
                getSymbol().size() == 1 && getSymbol()[0].lastSymbol() >= 0 &&
                    getCount().getType() == tensorType(getContext(), {}, DType::Int64),
                "binds one symbol to one int64");
}

LogicalResult IfOp::verifyRegions() { return verifyControl(*this); }

LogicalResult WhileOp::verifyRegions() {
  if (failed(verifyControl(*this))) return failure();
  return expect(
      *this,
      getNumResults() > 0 &&
          llvm::equal(getInputs().take_front(getNumResults()).getTypes(), getResultTypes()),
      "gives its first operands' types");
}

LogicalResult CompositeOp::verifyRegions() {
  if (getDefinition().empty())
    return expect(*this, getRoles().size() == getInputs().size(), "needs a role for each input");
  Block& body = getDefinition().front();
  return expect(*this,
                getRoles().size() == getInputs().size() && !body.empty() &&
                    isa<YieldOp>(body.back()) &&
                    llvm::equal(body.getArgumentTypes(), getOperandTypes()) &&
                    llvm::equal(body.back().getOperandTypes(), getResultTypes()),
                "needs a role for each input, and a definition of its own type");
}

LogicalResult TakeOp::verify() { return verifyRows(*this, getTable(), getRows(), getResult()); }

LogicalResult PutOp::verify() {
  if (getTable().getType() != getType() || !isCombiner(getFunction().value_or(Fn::Add)))
    return emitOpError("keeps its table's type, and combines by add, mul, max or min");
  return verifyRows(*this, getTable(), getRows(), getSource());
}

LogicalResult ReverseOp::verify() {
  return expect(
      *this,
      getInput().getType() == getType() &&
          llvm::all_of(getDims(),
                       [&](int64_t dim) { return dim >= 0 && dim < getType().getRank(); }),
      "reverses dimensions that it has");
}

}  // namespace lazuli::prim
