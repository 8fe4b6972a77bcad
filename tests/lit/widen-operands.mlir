// RUN: lazuli-opt %s --split-input-file --verify-diagnostics --widen-operands --canonicalize | FileCheck %s
// RUN: lazuli-opt %s --split-input-file --verify-diagnostics --widen-float16-but-weights --canonicalize | FileCheck %s --check-prefix=KEPT
// RUN: lazuli-opt %s --split-input-file --verify-diagnostics --widen-all-but-weights --canonicalize | FileCheck %s --check-prefix=LEFT

// CHECK-LABEL: @cast_comes_before_the_transpose
// CHECK: %[[WIDE:.*]] = prim.map cast %arg1 : tensor<4x3xbf16> -> tensor<4x3xf32>
// CHECK: prim.transpose %[[WIDE]]
// CHECK: prim.matmul {{.*}} : tensor<2x3xf32>, tensor<3x4xf32> -> tensor<2x4xf32>
// KEPT: prim.matmul {{.*}} : tensor<2x3xbf16>, tensor<3x4xbf16> -> tensor<2x4xf32>
// LEFT: prim.matmul {{.*}} : tensor<2x3xf32>, tensor<3x4xbf16> -> tensor<2x4xf32>
func.func @cast_comes_before_the_transpose(%x: tensor<2x3xbf16>, %w: tensor<4x3xbf16>) -> tensor<2x4xf32> {
  %0 = prim.transpose %w [1, 0] : tensor<4x3xbf16> -> tensor<3x4xbf16>
  %1 = prim.matmul %x, %0 : tensor<2x3xbf16>, tensor<3x4xbf16> -> tensor<2x4xf32>
  return %1 : tensor<2x4xf32>
}

// -----

// CHECK: prim.conv {{.*}} : tensor<1x2x8xf32>, tensor<4x2x3xf32> -> tensor<1x4x6xf32>
// KEPT: prim.conv {{.*}} : tensor<1x2x8xf32>, tensor<4x2x3xf32> -> tensor<1x4x6xf32>
// LEFT: prim.conv {{.*}} : tensor<1x2x8xf32>, tensor<4x2x3xf32> -> tensor<1x4x6xf32>
func.func @float16(%x: tensor<1x2x8xf16>, %w: tensor<4x2x3xf16>) -> tensor<1x4x6xf32> {
  %0 = prim.conv %x, %w strides [1] padding [0] dilations [1] groups 1 : tensor<1x2x8xf16>, tensor<4x2x3xf16> -> tensor<1x4x6xf32>
  return %0 : tensor<1x4x6xf32>
}

// -----

func.func @narrow_sum(%x: tensor<2x2xbf16>) -> tensor<2x2xbf16> {
  // expected-error @below {{the result has the dtype in which its operands are summed}}
  %0 = prim.matmul %x, %x : tensor<2x2xbf16>, tensor<2x2xbf16> -> tensor<2x2xbf16>
  return %0 : tensor<2x2xbf16>
}
