// RUN: lazuli-opt %s --lower-torch-to-prim --dequantize-after-gather --canonicalize | FileCheck %s

// CHECK-LABEL: @embedding
// CHECK-NOT: tensor<100x8xf32>
// CHECK: prim.gather %arg0{{.*}} -> tensor<3x8xi8>
// CHECK-NOT: tensor<100x8xf32>
func.func @embedding(%table: !torch.vtensor<[100,8],si8>, %scales: !torch.vtensor<[100,1],f32>, %ids: !torch.vtensor<[3],si64>) -> !torch.vtensor<[3,8],f32> {
  %none = torch.constant.int -1
  %false = torch.constant.bool false
  %0 = torch.aten.mul.Tensor %table, %scales : !torch.vtensor<[100,8],si8>, !torch.vtensor<[100,1],f32> -> !torch.vtensor<[100,8],f32>
  %1 = torch.aten.embedding %0, %ids, %none, %false, %false : !torch.vtensor<[100,8],f32>, !torch.vtensor<[3],si64>, !torch.int, !torch.bool, !torch.bool -> !torch.vtensor<[3,8],f32>
  return %1 : !torch.vtensor<[3,8],f32>
}
