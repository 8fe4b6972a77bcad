// RUN: lazuli-opt %s --split-input-file --verify-diagnostics | lazuli-opt --split-input-file | FileCheck %s

// CHECK: torch.constant.float 2.500000e-01
// CHECK: torch.constant.str "tanh"
// CHECK: torch.constant.none
// CHECK: torch.prim.ListConstruct {{.*}} : (!torch.none, !torch.vtensor<[2],si64>) -> !torch.list<optional<vtensor>>
// CHECK: torch.aten.index.Tensor {{.*}} -> !torch.vtensor<[?,2],bf16>
func.func @round_trip(%x: !torch.vtensor<[?,4],bf16>, %i: !torch.vtensor<[2],si64>) -> !torch.vtensor<[?,2],bf16> {
  %float = torch.constant.float 0.25
  %text = torch.constant.str "tanh"
  %none = torch.constant.none
  %list = torch.prim.ListConstruct %none, %i : (!torch.none, !torch.vtensor<[2],si64>) -> !torch.list<optional<vtensor>>
  %0 = torch.aten.index.Tensor %x, %list : !torch.vtensor<[?,4],bf16>, !torch.list<optional<vtensor>> -> !torch.vtensor<[?,2],bf16>
  return %0 : !torch.vtensor<[?,2],bf16>
}

// -----

// expected-error @below {{a tensor needs a rank and a dtype}}
func.func private @unranked(!torch.vtensor<*,f32>)
