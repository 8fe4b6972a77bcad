#include "passes/quantized_operands.h"

namespace lazuli::passes {
namespace {

using mlir::Value;

bool isByte(DType dtype) { return dtype == DType::Int8 || dtype == DType::UInt8; }

std::array<std::optional<Tensor>*, 2> parametersOf(Quantized& x) { return {&x.zero, &x.scale}; }

Quantized withDimsPermuted(Quantized x, const Ints& dims) {
  x.integers = transpose(x.integers, dims);
  for (std::optional<Tensor>* parameter : parametersOf(x))
    if (*parameter) *parameter = transpose(**parameter, dims);
  return x;
}

/// How many blocks each dimension has after a reshape. Empty if a block would be torn apart.
std::optional<Shape> countsAfterReshape(const Shape& counts, const Shape& from, const Shape& to) {
  Shape result(to.size(), 1);
  if (numel(counts).same(1)) return result;
  for (const ReshapeGroup& group : reshapeGroups(from, to)) {
    Size count = 1;
    for (bool isWithinBlock = false; int64_t dim : group.from) {
      if (isWithinBlock && !counts[dim].same(1)) return {};
      isWithinBlock |= !counts[dim].same(from[dim]);
      count *= counts[dim];
    }
    for (int64_t dim : group.to) {
      std::optional<Size> rest = count.dividedExactly(to[dim]);
      if (!rest && !to[dim].dividedExactly(count)) return {};
      result[dim] = rest ? to[dim] : count;
      count = rest.value_or(1);
    }
  }
  return result;
}

std::optional<Quantized> withShape(std::optional<Quantized> x, const Shape& shape) {
  if (!x) return {};
  for (std::optional<Tensor>* parameter : parametersOf(*x)) {
    if (!*parameter) continue;
    std::optional<Shape> counts = countsAfterReshape((*parameter)->shape, x->integers.shape, shape);
    if (!counts) return {};
    *parameter = reshape(**parameter, *counts);
  }
  x->integers = reshape(x->integers, shape);
  return x;
}

/// What may still come, on the way from a value down to its integers.
enum class Expected : uint8_t { Scale, Zero, Integers };

std::optional<Quantized> search(Value value, Expected expected) {
  const DType dtype = prim::dtypeOf(value);
  if (isByte(dtype)) return Quantized{fromValue(value)};
  Operation* op = value.getDefiningOp();
  if (!op || (widened(dtype) != DType::Float32 && dtype != DType::Int32)) return {};
  if (isa<prim::ReshapeOp>(op))
    return withShape(search(op->getOperand(0), expected), resultShape(op));
  if (auto transposition = dyn_cast<prim::TransposeOp>(op)) {
    std::optional<Quantized> inner = search(op->getOperand(0), expected);
    return inner ? withDimsPermuted(*inner, transposition.getDims().vec()) : inner;
  }
  auto map = dyn_cast<prim::MapOp>(op);
  if (!map) return {};
  if (map.getFunction() == Fn::Cast && (isFloat(dtype) || isByte(prim::dtypeOf(op->getOperand(0)))))
    return search(op->getOperand(0), expected);
  if (dtype != DType::Float32) return {};
  if (map.getFunction() == Fn::Sub && expected != Expected::Integers) {
    std::optional<Quantized> inner = search(op->getOperand(0), Expected::Integers);
    if (inner && !prim::isSplatOf(op->getOperand(1), 0))
      inner->zero = unbroadcast(op->getOperand(1));
    return inner;
  }
  if (map.getFunction() != Fn::Mul || expected != Expected::Scale) return {};
  for (unsigned side : {0, 1})
    if (std::optional<Quantized> inner = search(op->getOperand(side), Expected::Zero)) {
      inner->scale = unbroadcast(op->getOperand(1 - side));
      return inner;
    }
  return {};
}

/// Whether the parameters vary along nothing but the first dimension, and that element by element.
bool isByRows(Quantized x, bool allowsRows) {
  return llvm::all_of(parametersOf(x), [&](std::optional<Tensor>* parameter) {
    if (!*parameter || (*parameter)->numel().same(1)) return true;
    const Size rows = x.integers.shape[0];
    return allowsRows && (*parameter)->shape[0].same(rows) && (*parameter)->numel().same(rows);
  });
}

/// Makes the weight signed, and gives both of its parameters a number for each column and group.
QuantizedOperands operandsOf(Quantized input, Quantized weight, ConvGeometry geometry,
                             int64_t groups) {
  if (weight.integers.dtype == DType::UInt8) {
    weight.integers = (weight.integers.to(DType::Int32) - 128).to(DType::Int8);
    weight.zero = weight.zero.value_or(full({1, 1}, 0, DType::Float32)) - 128;
  }
  if (groups > 1 && !weight.scale) weight.scale = full({1, 1}, 1, DType::Float32);
  for (std::optional<Tensor>* parameter : parametersOf(weight))
    if (*parameter) {
      const Size rows = (*parameter)->shape[0];
      *parameter = broadcast(reshape(**parameter, {rows, (*parameter)->numel() / rows}),
                             {weight.integers.shape[0], groups});
    }
  return {std::move(input), std::move(weight), std::move(geometry), groups};
}

std::optional<QuantizedOperands> operandsOfMatmul(prim::MatmulOp op) {
  const Shape left = prim::shapeOf(op.getLhs()), right = prim::shapeOf(op.getRhs());
  const Size depth = left.back(), columns = right.back();
  auto repeat = op.getRhs().getDefiningOp<prim::BroadcastOp>();
  Value matrix = repeat ? repeat.getInput() : op.getRhs();
  if (!isConstant({depth, columns}) || !numel(prim::shapeOf(matrix)).same(depth * columns))
    return {};
  std::optional<Quantized> weight = withShape(quantizedBehind(matrix), {depth, columns});
  if (!weight) return {};
  weight = withDimsPermuted(*weight, {1, 0});
  int64_t groups = 1;
  for (std::optional<Tensor>* parameter : parametersOf(*weight)) {
    const Shape counts = *parameter ? (*parameter)->shape : Shape{1, 1};
    if (!isConstant(counts)) return {};
    if (!counts[0].same(1) && !counts[0].same(columns)) return {};
    if (!counts[1].same(1) && std::exchange(groups, counts[1].example()) > 1 &&
        !same(weight->zero->shape, weight->scale->shape))
      return {};
  }

  const Shape flattened{numel({left.begin(), left.end() - 1}), depth};
  std::optional<Quantized> input = withShape(quantizedBehind(op.getLhs()), flattened);
  if (!input || !isByRows(*input, /*allowsRows=*/true)) {
    if (!isFloat(prim::dtypeOf(op))) return {};
    input = Quantized{reshape(operandOf(op, 0), flattened).to(DType::Float32)};
  }
  return operandsOf(*input, *weight, {{}, {}, {}, 1}, groups);
}

std::optional<QuantizedOperands> operandsOfConvolution(prim::ConvOp op) {
  if (!isConstant(prim::shapeOf(op.getFilter()))) return {};
  std::optional<Quantized> weight = quantizedBehind(op.getFilter()),
                           input = weight ? quantizedBehind(op.getInput()) : weight;
  if (!input || !isByRows(*input, /*allowsRows=*/false) || !isByRows(*weight, /*allowsRows=*/true))
    return {};
  return operandsOf(*input, *weight, geometryOf(op), 1);
}

}  // namespace

std::optional<Quantized> quantizedBehind(Value value) { return search(value, Expected::Scale); }

Tensor QuantizedOperands::scaled(const Tensor& sums) const {
  std::optional<Tensor> byColumn;
  if (weight.scale && groupsOfTerms == 1) byColumn = along(flat(*weight.scale), 1, sums.rank());
  if (!input.scale) return byColumn ? sums * *byColumn : sums;
  if (!byColumn) return sums * *input.scale;
  return input.scale->numel().same(1) ? sums * (*input.scale * *byColumn)
                                      : sums * *input.scale * *byColumn;
}

std::optional<QuantizedOperands> quantizedOperandsOf(Operation* op) {
  if (!isa<prim::MatmulOp, prim::ConvOp>(op) || prim::zeroPointOf(op) != 0) return {};
  // Sums in a narrower type wrap around sooner.
  const DType sums = prim::dtypeOf(op->getResult(0));
  auto isEmpty = [](Value value) { return numel(prim::shapeOf(value)).example() == 0; };
  if ((sums != DType::Float32 && sums != DType::Int32) || llvm::any_of(op->getOperands(), isEmpty))
    return {};
  if (auto product = dyn_cast<prim::MatmulOp>(op)) return operandsOfMatmul(product);
  return operandsOfConvolution(llvm::cast<prim::ConvOp>(op));
}

}  // namespace lazuli::passes
