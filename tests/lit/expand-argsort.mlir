// RUN: lazuli-opt %s --expand-argsort --canonicalize | FileCheck %s

// CHECK-LABEL: @a_loop_of_gathers
// CHECK: prim.while
// CHECK: prim.gather
// CHECK-NOT: prim.argsort
func.func @a_loop_of_gathers(%x: tensor<2x5xf32>) -> tensor<2x5xi64> {
  %r = prim.argsort %x : tensor<2x5xf32> -> tensor<2x5xi64>
  return %r : tensor<2x5xi64>
}
