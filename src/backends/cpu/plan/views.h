// The prim dialect's views, as strides over memory.

#pragma once

#include <llvm/ADT/DenseMap.h>
#include <mlir/IR/Operation.h>

#include "runtime/core/step.h"

namespace lazuli::cpu {

using runtime::View;
/// Where each value that is in memory can be read.
using Views = llvm::DenseMap<mlir::Value, View>;

View broadcastView(View view, const Shape& shape);
/// The result of the view op `op` on `input`. Empty for a reshape that these strides do not allow.
std::optional<View> applyView(mlir::Operation* op, const View& input);

/// What `update`, a `prim.update`, really changes in `result`, and the value that goes there.
/// `x[i][j] = row` comes as an update of x by an update of `x[i]`, but changes only the row.
std::pair<mlir::Value, View> narrowestUpdate(mlir::Operation* update, const View& result,
                                             const Views& views);

/// Whether `op` is a reshape that joins dimensions, so that its input must be in memory.
bool joinsDimensions(mlir::Operation* op);

/// Whether the op that uses a value at `use` must find it in memory.
bool needsMemory(mlir::OpOperand& use);
/// The one dense order in which it must be, if only one will do.
std::optional<Ints> requiredOrder(mlir::OpOperand& use);
/// Whether it can then read it through `view`, with no copy.
bool accepts(mlir::OpOperand& use, const View& view);

/// The order in which to store `value` so that fewest of its users need a copy, among those that
/// `isPossible` allows. `preferred` wins a tie.
Ints chooseOrder(mlir::Value value, const Ints& preferred,
                 llvm::function_ref<bool(const Ints&)> isPossible = nullptr);

/// Whether computing `value` in one order and copying it to another beats computing it in that.
bool transposesFaster(mlir::Value value, const Ints& from, const Ints& to);

}  // namespace lazuli::cpu
