// RUN: lazuli-opt %s --fold-channel-affine --canonicalize | FileCheck %s

// CHECK-LABEL: @into_a_stable_filter
// CHECK: %[[FILTER:.*]] = prim.map mul {{.*}} -> tensor<4x2x1xf32>
// CHECK-NEXT: %[[RESULT:.*]] = prim.conv %arg0, %[[FILTER]]
// CHECK-NEXT: return %[[RESULT]]
func.func @into_a_stable_filter(%x: tensor<1x2x8xf32>, %w: tensor<4x2x1xf32> {prim.stable}, %scale: tensor<1x4x1xf32> {prim.stable}) -> tensor<1x4x8xf32> {
  %0 = prim.conv %x, %w strides [1] padding [0] dilations [1] groups 1 : tensor<1x2x8xf32>, tensor<4x2x1xf32> -> tensor<1x4x8xf32>
  %1 = prim.broadcast %scale : tensor<1x4x1xf32> -> tensor<1x4x8xf32>
  %2 = prim.map mul %0, %1 : tensor<1x4x8xf32>, tensor<1x4x8xf32> -> tensor<1x4x8xf32>
  return %2 : tensor<1x4x8xf32>
}

// CHECK-LABEL: @not_into_a_filter_that_trains
// CHECK-NEXT: prim.conv %arg0, %arg1
func.func @not_into_a_filter_that_trains(%x: tensor<1x2x8xf32>, %w: tensor<4x2x1xf32>, %scale: tensor<1x4x1xf32> {prim.stable}) -> tensor<1x4x8xf32> {
  %0 = prim.conv %x, %w strides [1] padding [0] dilations [1] groups 1 : tensor<1x2x8xf32>, tensor<4x2x1xf32> -> tensor<1x4x8xf32>
  %1 = prim.broadcast %scale : tensor<1x4x1xf32> -> tensor<1x4x8xf32>
  %2 = prim.map mul %0, %1 : tensor<1x4x8xf32>, tensor<1x4x8xf32> -> tensor<1x4x8xf32>
  return %2 : tensor<1x4x8xf32>
}
