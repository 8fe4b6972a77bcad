// RUN: lazuli-opt %s --expand-threefry --canonicalize | FileCheck %s
// RUN: lazuli-opt %s --expand-threefry-without-overflow --canonicalize | FileCheck %s

// CHECK-LABEL: @in_32_bits
// CHECK-NOT: prim.map threefry
// CHECK: prim.map xor
// CHECK-NOT: i64>
func.func @in_32_bits(%a: tensor<4xi32>, %b: tensor<4xi32>, %c: tensor<4xi32>, %d: tensor<4xi32>) -> tensor<4xi32> {
  %r = prim.map threefry %a, %b, %c, %d : tensor<4xi32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32> -> tensor<4xi32>
  return %r : tensor<4xi32>
}
