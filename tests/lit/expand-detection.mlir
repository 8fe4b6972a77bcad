// RUN: lazuli-opt %s --expand-detection --canonicalize | FileCheck %s

// CHECK-LABEL: @nms
// CHECK: prim.while
// CHECK-NOT: prim.nms
func.func @nms(%b: tensor<6x4xf32>) -> tensor<6xi1> {
  %r = prim.nms %b threshold 0.5 : tensor<6x4xf32> -> tensor<6xi1>
  return %r : tensor<6xi1>
}

// CHECK-LABEL: @roi_align
// CHECK: prim.gather
// CHECK-NOT: prim.roi_align
func.func @roi_align(%x: tensor<1x2x8x8xf32>, %b: tensor<3x5xf32>) -> tensor<3x2x2x2xf32> {
  %r = prim.roi_align %x, %b samples 2 : tensor<1x2x8x8xf32>, tensor<3x5xf32> -> tensor<3x2x2x2xf32>
  return %r : tensor<3x2x2x2xf32>
}
