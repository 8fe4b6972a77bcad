#pragma once

#include <llvm/ADT/DenseMap.h>
#include <mlir/IR/Value.h>

namespace lazuli::passes {

/// Marks a function argument that is expected to be the same from run to run, as a weight is in
/// inference. It is a hint: what is derived from the argument must be redone when it changes.
inline constexpr llvm::StringLiteral kStableAttribute = "prim.stable";

/// Finds the values that are element-wise work on stable arguments and constants alone.
class StableValues {
 public:
  bool contains(mlir::Value value) { return depth(value) <= kDeepest; }

 private:
  static constexpr int kDeepest = 32;
  int depth(mlir::Value value, int asked = 0);

  llvm::DenseMap<mlir::Value, int> depths_;
};

/// If `value` is a broadcast that varies along dimension `dim` only, the tensor that it repeats.
mlir::Value channelVector(mlir::Value value, int64_t dim);

}  // namespace lazuli::passes
