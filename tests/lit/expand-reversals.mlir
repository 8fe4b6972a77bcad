// RUN: lazuli-opt %s --expand-reversals --canonicalize | FileCheck %s

// CHECK-LABEL: @backwards
// CHECK: prim.slice %arg0 from <[1]> by <[2]>
// CHECK: prim.reverse
func.func @backwards(%x: tensor<6xf32>) -> tensor<3xf32> {
  %r = prim.slice %x from <[5]> by <[-2]> : tensor<6xf32> -> tensor<3xf32>
  return %r : tensor<3xf32>
}
