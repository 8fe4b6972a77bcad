// A plan needs all its sizes before it starts, so a function is cut at each `prim.bind`:
//
//     %count = ...                      stage 0 gives %count, and %y for later
//     %y = ...
//     prim.bind %count as s1
//     %z = ... %y ... tensor<s1>        stage 1 takes %y, and knows s1
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/OwningOpRef.h>

namespace lazuli::cpu {

struct StageFunction {
  /// An argument of the whole function, or else one of the values that earlier stages give.
  struct Source {
    bool isArgument;
    int index;
  };

  mlir::OwningOpRef<mlir::func::FuncOp> function;
  std::vector<Source> sources;
  int symbol = -1;  ///< As in `runtime::file::Stage`.
};

std::vector<StageFunction> cutIntoStages(mlir::func::FuncOp function);

}  // namespace lazuli::cpu
