// RUN: lazuli-opt %s --torch-to-linalg | FileCheck %s

// CHECK: lazuli.format = 2 : i64, lazuli.target = "linalg"
// CHECK-LABEL: @tanh
// CHECK: linalg.generic
// CHECK: math.tanh
// CHECK-NOT: torch.
func.func @tanh(%x: !torch.vtensor<[2,3],f32>) -> !torch.vtensor<[2,3],f32> {
  %r = torch.aten.tanh %x : !torch.vtensor<[2,3],f32> -> !torch.vtensor<[2,3],f32>
  return %r : !torch.vtensor<[2,3],f32>
}
