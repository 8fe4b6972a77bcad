// RUN: lazuli-opt %s --expand-steps --canonicalize | FileCheck %s

// CHECK-LABEL: @every_third
// CHECK: prim.reshape {{.*}} -> tensor<2x3xf32>
// CHECK: prim.slice {{.*}} by <[1, 1]>
func.func @every_third(%x: tensor<6xf32>) -> tensor<2xf32> {
  %r = prim.slice %x from <[0]> by <[3]> : tensor<6xf32> -> tensor<2xf32>
  return %r : tensor<2xf32>
}
