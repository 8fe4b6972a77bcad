// RUN: lazuli-opt %s --split-input-file --verify-diagnostics --canonicalize | FileCheck %s

// CHECK-LABEL: @views_that_cancel
// CHECK-NEXT: return %arg0
func.func @views_that_cancel(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = prim.transpose %x [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>
  %1 = prim.reshape %0 : tensor<3x2xf32> -> tensor<6xf32>
  %2 = prim.reshape %1 : tensor<6xf32> -> tensor<3x2xf32>
  %3 = prim.transpose %2 [1, 0] : tensor<3x2xf32> -> tensor<2x3xf32>
  return %3 : tensor<2x3xf32>
}

// -----

// CHECK-LABEL: @nested_slices_collapse
// CHECK-NEXT: prim.slice %arg0 from <[3]> by <[6]>
// CHECK-NEXT: return
func.func @nested_slices_collapse(%x: tensor<20xf32>) -> tensor<2xf32> {
  %0 = prim.slice %x from <[1]> by <[2]> : tensor<20xf32> -> tensor<9xf32>
  %1 = prim.slice %0 from <[1]> by <[3]> : tensor<9xf32> -> tensor<2xf32>
  return %1 : tensor<2xf32>
}

// -----

// Adding zero turns -0.0 into 0.0.
// CHECK-LABEL: @folding_changes_no_value
// CHECK: prim.map add
func.func @folding_changes_no_value(%x: tensor<f32>) -> tensor<f32> {
  %zero = prim.constant 0.0 : f32 -> tensor<f32>
  %0 = prim.map add %x, %zero : tensor<f32>, tensor<f32> -> tensor<f32>
  return %0 : tensor<f32>
}

// -----

func.func @no_implicit_broadcast(%a: tensor<2x3xf32>, %b: tensor<3xf32>) {
  // expected-error @below {{does not broadcast}}
  %0 = prim.map add %a, %b : tensor<2x3xf32>, tensor<3xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @slice_outside(%x: tensor<4xf32>) {
  // expected-error @below {{reaches outside its tensor}}
  %0 = prim.slice %x from <[1]> by <[2]> : tensor<4xf32> -> tensor<3xf32>
  return
}
