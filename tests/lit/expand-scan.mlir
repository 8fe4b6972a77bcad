// RUN: lazuli-opt %s --expand-scan --canonicalize | FileCheck %s

// CHECK-LABEL: @doubling
// CHECK-COUNT-3: prim.map add
// CHECK-NOT: prim.map
// CHECK-NOT: prim.scan
func.func @doubling(%x: tensor<8xf32>) -> tensor<8xf32> {
  %r = prim.scan %x add : tensor<8xf32> -> tensor<8xf32>
  return %r : tensor<8xf32>
}
