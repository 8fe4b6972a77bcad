// RUN: lazuli-opt %s --expand-erf --canonicalize | FileCheck %s

// CHECK-LABEL: @a_ratio_of_polynomials
// CHECK-NOT: prim.map erf
// CHECK: prim.map div
func.func @a_ratio_of_polynomials(%x: tensor<4xf32>) -> tensor<4xf32> {
  %r = prim.map erf %x : tensor<4xf32> -> tensor<4xf32>
  return %r : tensor<4xf32>
}
