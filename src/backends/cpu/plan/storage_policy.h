#pragma once

#include "backends/cpu/plan/views.h"

namespace lazuli::cpu {

/// Decides which element-wise values get a slot, and which are computed wherever they are used.
/// A slot costs nothing if fusion puts all its users into the kernel that writes it.
class StoragePolicy {
 public:
  explicit StoragePolicy(const Views& views) : views_(views) {}

  /// To be asked once for each value that is not in memory, in program order.
  bool shouldStore(mlir::Operation* op);

 private:
  struct Cost {
    int operations = 0;
    int loads = 0;
    int streams = 0;  ///< Loads that read each element once, so that they cost memory traffic.
    bool expensive = false;
  };
  Cost costOf(mlir::Value value) const;

  const Views& views_;
  llvm::DenseMap<mlir::Value, Cost> costs_;
};

}  // namespace lazuli::cpu
