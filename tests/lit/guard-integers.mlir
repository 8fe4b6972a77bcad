// RUN: lazuli-opt %s --guard-integers --canonicalize | FileCheck %s

// CHECK-LABEL: @division
// CHECK: prim.map select
// CHECK: prim.map div
func.func @division(%a: tensor<4xi32>, %b: tensor<4xi32>) -> tensor<4xi32> {
  %r = prim.map div %a, %b : tensor<4xi32>, tensor<4xi32> -> tensor<4xi32>
  return %r : tensor<4xi32>
}

// CHECK-LABEL: @shift
// CHECK: prim.constant 31
// CHECK: prim.map and
// CHECK: prim.map shl
func.func @shift(%a: tensor<4xi32>, %b: tensor<4xi32>) -> tensor<4xi32> {
  %r = prim.map shl %a, %b : tensor<4xi32>, tensor<4xi32> -> tensor<4xi32>
  return %r : tensor<4xi32>
}
