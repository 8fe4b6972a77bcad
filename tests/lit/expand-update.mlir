// RUN: lazuli-opt %s --expand-update --canonicalize | FileCheck %s

// CHECK-LABEL: @a_selection
// CHECK: prim.pad
// CHECK: prim.map select
// CHECK-NOT: prim.update
func.func @a_selection(%x: tensor<6xf32>, %s: tensor<2xf32>) -> tensor<6xf32> {
  %r = prim.update %x, %s from <[1]> by <[1]> : tensor<6xf32>, tensor<2xf32> -> tensor<6xf32>
  return %r : tensor<6xf32>
}
