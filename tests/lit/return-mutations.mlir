// RUN: lazuli-opt %s --return-mutations | FileCheck %s

// CHECK: @update(%arg0: !torch.vtensor<[2,3],f32>) -> (!torch.vtensor<[2,3],f32> {lazuli.updates = 0 : i64})
// CHECK-NEXT: torch.aten.relu %arg0
// CHECK-NEXT: return
func.func @update(%x: !torch.tensor<[2,3],f32>) {
  %old = torch.copy.to_vtensor %x : !torch.vtensor<[2,3],f32>
  %new = torch.aten.relu %old : !torch.vtensor<[2,3],f32> -> !torch.vtensor<[2,3],f32>
  torch.overwrite.tensor.contents %new overwrites %x : !torch.vtensor<[2,3],f32>, !torch.tensor<[2,3],f32>
  return
}
