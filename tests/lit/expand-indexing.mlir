// RUN: lazuli-opt %s --expand-indexing --canonicalize | FileCheck %s

// CHECK-LABEL: @gather
// CHECK: prim.take
// CHECK-NOT: prim.gather
func.func @gather(%x: tensor<9x4xf32>, %i: tensor<3x4xi64>) -> tensor<3x4xf32> {
  %r = prim.gather %x[%i] follows [-1, 1] : tensor<9x4xf32>, tensor<3x4xi64> -> tensor<3x4xf32>
  return %r : tensor<3x4xf32>
}
