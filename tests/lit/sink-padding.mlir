// RUN: lazuli-opt %s --sink-padding --canonicalize | FileCheck %s

// CHECK-LABEL: @before_attention
// CHECK: %[[ROW:.*]] = prim.matmul %arg0, %arg1 {{.*}} -> tensor<1x4xf32>
// CHECK: prim.pad %[[ROW]]
// CHECK: prim.matmul {{.*}} : tensor<6x1xf32>, tensor<1x4xf32> -> tensor<6x4xf32>
func.func @before_attention(%grad: tensor<1x6xf32>, %w: tensor<6x4xf32>, %x: tensor<8x4xf32>) -> (tensor<8x4xf32>, tensor<6x4xf32>) {
  %zero = prim.constant 0.0 : f32 -> tensor<f32>
  %zeros = prim.broadcast %zero : tensor<f32> -> tensor<8x6xf32>
  %0 = prim.update %zeros, %grad from <[0, 0]> by <[1, 1]> : tensor<8x6xf32>, tensor<1x6xf32> -> tensor<8x6xf32>
  %1 = prim.matmul %0, %w : tensor<8x6xf32>, tensor<6x4xf32> -> tensor<8x4xf32>
  %2 = prim.transpose %0 [1, 0] : tensor<8x6xf32> -> tensor<6x8xf32>
  %3 = prim.matmul %2, %x : tensor<6x8xf32>, tensor<8x4xf32> -> tensor<6x4xf32>
  %4 = prim.composite "attention_backward"(%1) as ["grad"] with {} : (tensor<8x4xf32>) -> tensor<8x4xf32> {}
  return %4, %3 : tensor<8x4xf32>, tensor<6x4xf32>
}

// A NaN in any row of x must reach the result.
// CHECK-LABEL: @without_attention
// CHECK: prim.matmul {{.*}} : tensor<6x8xf32>, tensor<8x4xf32>
func.func @without_attention(%grad: tensor<6x1xf32>, %x: tensor<8x4xf32>) -> tensor<6x4xf32> {
  %zero = prim.constant 0.0 : f32 -> tensor<f32>
  %zeros = prim.broadcast %zero : tensor<f32> -> tensor<6x8xf32>
  %0 = prim.update %zeros, %grad from <[0, 0]> by <[1, 1]> : tensor<6x8xf32>, tensor<6x1xf32> -> tensor<6x8xf32>
  %1 = prim.matmul %0, %x : tensor<6x8xf32>, tensor<8x4xf32> -> tensor<6x4xf32>
  return %1 : tensor<6x4xf32>
}
