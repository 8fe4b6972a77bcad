// RUN: lazuli-opt %s --expand-windows --canonicalize | FileCheck %s

// CHECK-LABEL: @a_slice_for_each_tap
// CHECK-COUNT-3: prim.slice
// CHECK: prim.concat
func.func @a_slice_for_each_tap(%x: tensor<7xf32>) -> tensor<3x3xf32> {
  %r = prim.windows %x strides [2] dilations [1] : tensor<7xf32> -> tensor<3x3xf32>
  return %r : tensor<3x3xf32>
}
