// RUN: lazuli-opt %s --lower-torch-to-prim | lazuli-opt | FileCheck %s
// RUN: lazuli-opt %s --lower-torch-to-prim --inline-composites=keep=softmax | FileCheck %s --check-prefix=KEPT

// CHECK: prim.composite "layer_norm"(%arg0, %arg1) as ["input", "weight"] with {dims = array<i64: 1>, eps = 1.000000e-05 : f64}
// CHECK: prim.map sqrt
// CHECK: prim.yield
// CHECK: prim.composite "softmax"({{.*}}) as ["input"] with {dims = array<i64: 1>}

// KEPT-NOT: prim.composite
// KEPT: prim.map sqrt
// KEPT: prim.composite "softmax"
func.func @main(%x: !torch.vtensor<[2,8],f32>, %weight: !torch.vtensor<[8],f32>) -> !torch.vtensor<[2,8],f32> {
  %none = torch.constant.none
  %false = torch.constant.bool false
  %one = torch.constant.int 1
  %eight = torch.constant.int 8
  %eps = torch.constant.float 1.0e-05
  %layer = torch.prim.ListConstruct %eight : (!torch.int) -> !torch.list<int>
  %0 = torch.aten.layer_norm %x, %layer, %weight, %none, %eps, %false : !torch.vtensor<[2,8],f32>, !torch.list<int>, !torch.vtensor<[8],f32>, !torch.none, !torch.float, !torch.bool -> !torch.vtensor<[2,8],f32>
  %1 = torch.aten.softmax.int %0, %one, %none : !torch.vtensor<[2,8],f32>, !torch.int, !torch.none -> !torch.vtensor<[2,8],f32>
  return %1 : !torch.vtensor<[2,8],f32>
}
