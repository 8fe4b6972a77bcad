// RUN: lazuli-opt %s --expand-contractions --canonicalize | FileCheck %s

// CHECK-LABEL: @float32_stays
// CHECK-NEXT: prim.matmul
func.func @float32_stays(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>) -> tensor<2x4xf32> {
  %0 = prim.matmul %a, %b : tensor<2x3xf32>, tensor<3x4xf32> -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// CHECK-LABEL: @integer_matmul
// CHECK: prim.map mul {{.*}} -> tensor<2x3x4xi64>
// CHECK: prim.reduce {{.*}} add [1]
func.func @integer_matmul(%a: tensor<2x3xi64>, %b: tensor<3x4xi64>) -> tensor<2x4xi64> {
  %0 = prim.matmul %a, %b : tensor<2x3xi64>, tensor<3x4xi64> -> tensor<2x4xi64>
  return %0 : tensor<2x4xi64>
}

// CHECK-LABEL: @float64_convolution
// CHECK: prim.pad
// CHECK: prim.windows {{.*}} strides [2]
// CHECK: prim.reduce
func.func @float64_convolution(%x: tensor<1x2x8xf64>, %w: tensor<4x2x3xf64>) -> tensor<1x4x4xf64> {
  %0 = prim.conv %x, %w strides [2] padding [1] dilations [1] groups 1 : tensor<1x2x8xf64>, tensor<4x2x3xf64> -> tensor<1x4x4xf64>
  return %0 : tensor<1x4x4xf64>
}
