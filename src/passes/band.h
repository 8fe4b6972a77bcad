// Some rows of a tensor, said in a way that a reshape does not change. The first token of each of
// 4 sequences, x[:, :1] of a [4, 128, 768], is
//
//     extent 128, inner 768, start 0, count 1
//
// and so are the rows 0, 128, 256 and 384 of the [512, 768] that a linear layer makes of x.
#pragma once

#include <mlir/IR/Operation.h>

#include "ops/builder/tensor.h"

namespace lazuli::passes {

/// `[:, start : start + count, :]` of a tensor that is seen as `[-1, extent, inner]`.
struct Band {
  /// Of a window with steps of 1, along the dimension that it cuts most. None unless it leaves out
  /// at least half.
  static std::optional<Band> ofWindow(const Shape& whole, const Shape& window, const Shape& starts,
                                      const Shape& steps);

  bool same(const Band& other) const;
  /// The one dimension of `shape` that it cuts, if there is one. The rest need there to be one.
  std::optional<int64_t> dimIn(const Shape& shape) const;
  Shape narrowed(Shape shape) const;
  /// The same cut of dimension `dim` of `to`, which is as long as the one that it cuts in `from`.
  Band moved(const Shape& from, const Shape& to, int64_t dim) const;

  mlir::Value read(mlir::Value whole) const;
  /// A tensor of this shape that is zero outside the band.
  mlir::Value padded(mlir::Value part, const Shape& shape) const;

  Size extent, inner, start, count;
};

/// For each operand, the band that is all that is read of it, or none for the whole.
using OperandBands = std::vector<std::optional<Band>>;

/// What `op` reads for this band of its result. None if a copy of it cannot make only that.
std::optional<OperandBands> bandsBehind(mlir::Operation* op, const Band& result);

/// Those bands of its operands. `parts` has the ones that have been made already, by their wholes.
llvm::SmallVector<mlir::Value> narrowedOperands(
    mlir::Operation* op, const OperandBands& bands,
    const llvm::DenseMap<mlir::Value, mlir::Value>& parts);

/// A copy of `op` with other operands, and a result of another shape.
mlir::Value resized(mlir::Operation* op, llvm::ArrayRef<mlir::Value> operands, const Shape& shape);

}  // namespace lazuli::passes
