// RUN: lazuli-opt %s --expand-put --canonicalize | FileCheck %s

// CHECK-LABEL: @rows_are_summed_first
// CHECK: prim.argsort
// CHECK: prim.put
// CHECK-NOT: with add
func.func @rows_are_summed_first(%x: tensor<9x4xf32>, %i: tensor<3xi64>, %s: tensor<3x4xf32>) -> tensor<9x4xf32> {
  %r = prim.put %x[%i] with add from %s : tensor<9x4xf32>, tensor<3xi64>, tensor<3x4xf32> -> tensor<9x4xf32>
  return %r : tensor<9x4xf32>
}
