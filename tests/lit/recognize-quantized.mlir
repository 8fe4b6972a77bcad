// RUN: lazuli-opt %s --split-input-file --lower-torch-to-prim --recognize-quantized --canonicalize | FileCheck %s

// The scale of each output comes after the sum.
// CHECK-LABEL: @scale_for_each_output
// CHECK: prim.composite "quantized_contraction"{{.*}}%arg0, %arg1
// CHECK: prim.map mul
func.func @scale_for_each_output(%x: !torch.vtensor<[2,32],f32>, %w: !torch.vtensor<[16,32],si8>, %scales: !torch.vtensor<[16,1],f32>) -> !torch.vtensor<[2,16],f32> {
  %0 = torch.aten.mul.Tensor %w, %scales : !torch.vtensor<[16,32],si8>, !torch.vtensor<[16,1],f32> -> !torch.vtensor<[16,32],f32>
  %1 = torch.aten.t %0 : !torch.vtensor<[16,32],f32> -> !torch.vtensor<[32,16],f32>
  %2 = torch.aten.mm %x, %1 : !torch.vtensor<[2,32],f32>, !torch.vtensor<[32,16],f32> -> !torch.vtensor<[2,16],f32>
  return %2 : !torch.vtensor<[2,16],f32>
}

// -----

// CHECK-LABEL: @wider_integers
// CHECK-NOT: prim.composite
// CHECK: prim.matmul
func.func @wider_integers(%x: !torch.vtensor<[2,32],f32>, %w: !torch.vtensor<[16,32],si16>, %scales: !torch.vtensor<[16,1],f32>) -> !torch.vtensor<[2,16],f32> {
  %0 = torch.aten.mul.Tensor %w, %scales : !torch.vtensor<[16,32],si16>, !torch.vtensor<[16,1],f32> -> !torch.vtensor<[16,32],f32>
  %1 = torch.aten.t %0 : !torch.vtensor<[16,32],f32> -> !torch.vtensor<[32,16],f32>
  %2 = torch.aten.mm %x, %1 : !torch.vtensor<[2,32],f32>, !torch.vtensor<[32,16],f32> -> !torch.vtensor<[2,16],f32>
  return %2 : !torch.vtensor<[2,16],f32>
}
