// RUN: lazuli-opt %s --remove-empty --canonicalize | FileCheck %s

// CHECK-LABEL: @an_empty_product
// CHECK: prim.constant 1.0
// CHECK-NOT: prim.reduce
func.func @an_empty_product(%x: tensor<2x0xf32>) -> tensor<2x1xf32> {
  %r = prim.reduce %x mul [1] : tensor<2x0xf32> -> tensor<2x1xf32>
  return %r : tensor<2x1xf32>
}
