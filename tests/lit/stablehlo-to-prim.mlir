// RUN: lazuli-opt %s --stablehlo-to-prim --canonicalize | FileCheck %s

// CHECK-LABEL: @sum
// CHECK: prim.map add %arg0, %arg1
func.func @sum(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %r = "stablehlo.add"(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}
