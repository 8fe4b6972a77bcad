// RUN: lazuli-opt %s --expand-conv-gradients --canonicalize | FileCheck %s

// CHECK-LABEL: @for_the_input
// CHECK: prim.pad
// CHECK: prim.conv {{.*}} strides [1]
func.func @for_the_input(%g: tensor<1x4x4xf32>, %w: tensor<4x2x3xf32>) -> tensor<1x2x8xf32> {
  %r = prim.conv_grad_input %g, %w strides [2] padding [1] dilations [1] groups 1 : tensor<1x4x4xf32>, tensor<4x2x3xf32> -> tensor<1x2x8xf32>
  return %r : tensor<1x2x8xf32>
}

// CHECK-LABEL: @for_the_filter
// CHECK: prim.conv {{.*}} strides [1] padding [1] dilations [2]
func.func @for_the_filter(%g: tensor<1x4x4xf32>, %x: tensor<1x2x8xf32>) -> tensor<4x2x3xf32> {
  %r = prim.conv_grad_filter %g, %x strides [2] padding [1] dilations [1] groups 1 : tensor<1x4x4xf32>, tensor<1x2x8xf32> -> tensor<4x2x3xf32>
  return %r : tensor<4x2x3xf32>
}
