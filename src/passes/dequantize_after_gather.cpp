#include "passes/quantized_operands.h"

namespace lazuli::passes {
namespace {

Replacement dequantizeAfterGather(Operation* op) {
  auto lookup = dyn_cast<prim::GatherOp>(op);
  if (!lookup || !isFloat(prim::dtypeOf(lookup))) return {};
  const int64_t last = prim::rankOf(lookup) - 1;
  const Shape shape = resultShape(op), whole = prim::shapeOf(lookup.getInput());
  if (lookup.getFollows().vec() != Ints{-1, last} || last < 0 || !shape[last].same(whole[1]))
    return {};
  std::optional<Quantized> table = quantizedBehind(lookup.getInput());
  if (!table || !table->scale || (table->zero && !same(table->zero->shape, table->scale->shape)))
    return {};
  const Tensor ids = unbroadcast(lookup.getIndices()[0]);
  if (!ids.shape[last].same(1) || !table->scale->shape[0].same(whole[0])) return {};
  auto rowsOf = [&](const Tensor& matrix) {
    Shape picked = shape;
    picked[last] = matrix.shape[1];
    return gather(matrix, {picked, {-1, last}, {ids}});
  };
  Quantized rows{rowsOf(table->integers), {}, rowsOf(*table->scale)};
  if (table->zero) rows.zero = rowsOf(*table->zero);
  return dequantized(rows).to(prim::dtypeOf(lookup));
}

}  // namespace

const Expansion kDequantizeAfterGather{"dequantize-after-gather",
                                       "Dequantize only the rows that an embedding reads",
                                       dequantizeAfterGather};

}  // namespace lazuli::passes
