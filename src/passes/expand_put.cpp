// TOSA's scatter neither combines nor allows a row twice. So equal rows are sorted together and
// combined, the last of each run is written, and the others go to spare rows.

#include "passes/expansion.h"

namespace lazuli::passes {
namespace {

Replacement expandPut(Operation* op) {
  auto write = dyn_cast<prim::PutOp>(op);
  if (!write) return {};
  Tensor table = operandOf(op, 0), rows = operandOf(op, 1), values = operandOf(op, 2);
  int64_t count = rows.shape[0].pinned();
  if (count == 1) {
    std::optional<Fn> fn = write.getFunction();
    return put(table, rows, fn ? binary(*fn, take(table, rows), values) : values, {});
  }
  Tensor order = argsort(rows, 0, false, count), sorted = take(unsqueeze(rows, 1), order);
  values = take(values, order);
  if (std::optional<Fn> fn = write.getFunction()) {
    for (int64_t distance = 1; distance < count; distance *= 2)
      values = where(shifted(sorted, 0, distance, -1) == sorted,
                     binary(*fn, shifted(values, 0, distance, 0), values), values);
    values = binary(*fn, take(table, flat(sorted)), values);
  }
  Size height = table.shape[0];
  Tensor targets =
      where(flat(shifted(sorted, 0, -1, -1) != sorted), flat(sorted), iota(count) + height);
  return narrow(put(place(table, 0, {0, 0}, {height + count, table.shape[1]}), targets, values, {}),
                0, 0, height);
}

}  // namespace

const Expansion kExpandPut{"expand-put", "Restate a put as one that replaces each row at most once",
                           expandPut};

}  // namespace lazuli::passes
