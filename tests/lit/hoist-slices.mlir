// RUN: lazuli-opt %s --hoist-slices --canonicalize | FileCheck %s

// CHECK-LABEL: @first_tokens
// CHECK: prim.slice %arg0 {{.*}} -> tensor<2x1x4xf32>
// CHECK: prim.matmul {{.*}} -> tensor<2x6xf32>
// CHECK: prim.map tanh {{.*}} -> tensor<2x1x6xf32>
// CHECK-NOT: prim.slice
func.func @first_tokens(%x: tensor<2x8x4xf32>, %w: tensor<4x6xf32>) -> tensor<2x1x6xf32> {
  %0 = prim.reshape %x : tensor<2x8x4xf32> -> tensor<16x4xf32>
  %1 = prim.matmul %0, %w : tensor<16x4xf32>, tensor<4x6xf32> -> tensor<16x6xf32>
  %2 = prim.reshape %1 : tensor<16x6xf32> -> tensor<2x8x6xf32>
  %3 = prim.map tanh %2 : tensor<2x8x6xf32> -> tensor<2x8x6xf32>
  %4 = prim.slice %3 from <[0, 0, 0]> by <[1, 1, 1]> : tensor<2x8x6xf32> -> tensor<2x1x6xf32>
  return %4 : tensor<2x1x6xf32>
}

// CHECK-LABEL: @also_read_whole
// CHECK: prim.matmul {{.*}} -> tensor<16x6xf32>
// CHECK-NOT: prim.matmul
func.func @also_read_whole(%x: tensor<16x4xf32>, %w: tensor<4x6xf32>) -> (tensor<1x6xf32>, tensor<16x6xf32>) {
  %0 = prim.matmul %x, %w : tensor<16x4xf32>, tensor<4x6xf32> -> tensor<16x6xf32>
  %1 = prim.slice %0 from <[3, 0]> by <[1, 1]> : tensor<16x6xf32> -> tensor<1x6xf32>
  return %1, %0 : tensor<1x6xf32>, tensor<16x6xf32>
}
