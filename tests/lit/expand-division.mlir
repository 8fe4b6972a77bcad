// RUN: lazuli-opt %s --expand-division --canonicalize | FileCheck %s

// CHECK-LABEL: @quotient
// CHECK-COUNT-2: prim.map div
// CHECK: prim.map select
func.func @quotient(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %r = prim.map div %a, %b : tensor<4xf32>, tensor<4xf32> -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// CHECK-LABEL: @into_a_matmul
// CHECK-NEXT: prim.map div
// CHECK-NEXT: prim.matmul
func.func @into_a_matmul(%a: tensor<4x4xf32>, %b: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %q = prim.map div %a, %b : tensor<4x4xf32>, tensor<4x4xf32> -> tensor<4x4xf32>
  %r = prim.matmul %q, %b : tensor<4x4xf32>, tensor<4x4xf32> -> tensor<4x4xf32>
  return %r : tensor<4x4xf32>
}
