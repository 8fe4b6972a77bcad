// RUN: lazuli-opt %s --expand-put --canonicalize | FileCheck %s

// CHECK-LABEL: @rows_are_summed_first
// CHECK: prim.argsort
// CHECK: prim.put
// CHECK-NOT: with add
func.func @rows_are_summed_first(%x: tensor<9x4xf32>, %i: tensor<3xi64>, %s: tensor<3x4xf32>) -> tensor<9x4xf32> {
  %r = prim.put %x[%i] with add from %s : tensor<9x4xf32>, tensor<3xi64>, tensor<3x4xf32> -> tensor<9x4xf32>
  return %r : tensor<9x4xf32>
}

// CHECK-LABEL: @one_row_needs_no_order
// CHECK-NOT: prim.argsort
// CHECK: prim.map add
// CHECK-NOT: with add
func.func @one_row_needs_no_order(%x: tensor<9x4xf32>, %i: tensor<1xi64>, %s: tensor<1x4xf32>) -> tensor<9x4xf32> {
  %r = prim.put %x[%i] with add from %s : tensor<9x4xf32>, tensor<1xi64>, tensor<1x4xf32> -> tensor<9x4xf32>
  return %r : tensor<9x4xf32>
}
