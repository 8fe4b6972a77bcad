// RUN: lazuli-opt %s --expand-functions --canonicalize | FileCheck %s

// CHECK-LABEL: @rounding
// CHECK-NOT: prim.map round
// CHECK: prim.map floor
func.func @rounding(%x: tensor<4xf32>) -> tensor<4xf32> {
  %r = prim.map round %x : tensor<4xf32> -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// CHECK-LABEL: @remainder
// CHECK-NOT: prim.map rem
// CHECK: prim.while
func.func @remainder(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %r = prim.map rem %a, %b : tensor<4xf32>, tensor<4xf32> -> tensor<4xf32>
  return %r : tensor<4xf32>
}
