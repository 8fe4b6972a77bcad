// A gather or a scatter moves whole rows of a matrix, once the dimensions that no index affects
// are last and joined. For `table[i, :, j]` with a table of shape [4, 5, 6], the matrix is
// `table.permute(0, 2, 1).reshape(24, 5)` and the rows are `6 * i + j`.
//
// That transposes the whole table, which is too much for a few elements of a key-value cache. So
// `expand-indexing-in-place` then takes shorter rows of the table as it lies.

#include "passes/expansion.h"

namespace lazuli::passes {
namespace {

struct Rows {
  Rows(const Shape& table, const Shape& items, mlir::ValueRange given,
       llvm::ArrayRef<int64_t> follows, bool prefersInPlace) {
    Tensors indices;
    for (mlir::Value index : given) indices.push_back(unbroadcast(index));
    auto isUnaffected = [&](int64_t dim) {
      int64_t followed = follows[dim];
      return followed >= 0 && table[dim].same(items[followed]) &&
             llvm::count(follows, followed) == 1 && llvm::all_of(indices, [&](const Tensor& index) {
               return index.shape[followed].same(1);
             });
    };
    constexpr int64_t kSmallPart = 4;
    bool staysInPlace =
        prefersInPlace && numel(items).example() < numel(table).example() / kSmallPart;
    Ints tableColumns, itemColumns;
    for (auto [dim, followed] : llvm::enumerate(follows)) {
      bool isColumn = llvm::all_of(
          range(int64_t(dim), staysInPlace ? std::ssize(table) : int64_t(dim) + 1), isUnaffected);
      (isColumn ? tableColumns : tableOrder).push_back(int64_t(dim));
      if (isColumn) itemColumns.push_back(followed);
    }
    Shape varying = items;
    for (int64_t dim = 0; dim < std::ssize(items); ++dim) {
      if (llvm::is_contained(itemColumns, dim))
        varying[dim] = 1;
      else
        itemOrder.push_back(dim);
    }
    Tensor row = 0;
    auto next = indices.begin();
    for (int64_t dim : tableOrder) {
      Tensor position =
          follows[dim] < 0 ? clamp(*next++, 0, table[dim] - 1) : positions(items, follows[dim]);
      row = row.weak ? position : row * table[dim] + position;
    }
    numbers = flat(full(varying, row, DType::Int64));
    matrix = {numel(permuted(table, tableOrder)), numel(permuted(table, tableColumns))};
    llvm::append_range(tableOrder, tableColumns);
    llvm::append_range(itemOrder, itemColumns);
  }

  Ints tableOrder, itemOrder;
  Shape matrix;
  Tensor numbers = 0;
};

Tensor fromMatrix(const Tensor& matrix, const Shape& shape, const Ints& order) {
  return transpose(reshape(matrix, permuted(shape, order)), inversePermutation(order));
}

template <bool prefersInPlace>
Replacement expandIndexing(Operation* op) {
  if (auto read = dyn_cast<prim::GatherOp>(op)) {
    Tensor table = operandOf(op, 0);
    Rows rows(table.shape, resultShape(op), read.getIndices(), read.getFollows(), prefersInPlace);
    return fromMatrix(take(reshape(transpose(table, rows.tableOrder), rows.matrix), rows.numbers),
                      resultShape(op), rows.itemOrder);
  }
  auto write = dyn_cast<prim::ScatterOp>(op);
  if (!write) return {};
  Tensor table = operandOf(op, 0), source = operandOf(op, 1);
  Rows rows(table.shape, source.shape, write.getIndices(), write.getFollows(), prefersInPlace);
  Tensor items =
      reshape(transpose(source, rows.itemOrder), {rows.numbers.shape[0], rows.matrix[1]});
  return fromMatrix(put(reshape(transpose(table, rows.tableOrder), rows.matrix), rows.numbers,
                        items, write.getFunction()),
                    table.shape, rows.tableOrder);
}

}  // namespace

const Expansion kExpandIndexing{"expand-indexing", "Restate gather and scatter as take and put",
                                expandIndexing<false>};
const Expansion kExpandIndexingInPlace{
    "expand-indexing-in-place", "The same, with no transpose of a table for a small part of it",
    expandIndexing<true>};

}  // namespace lazuli::passes
