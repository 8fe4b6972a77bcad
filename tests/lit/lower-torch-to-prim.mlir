// RUN: lazuli-opt %s --split-input-file --verify-diagnostics --lower-torch-to-prim --canonicalize | FileCheck %s

// CHECK-LABEL: @promotes_and_broadcasts
// CHECK: prim.map cast {{.*}} tensor<3xi32> -> tensor<3xf32>
// CHECK: prim.broadcast {{.*}} -> tensor<2x3xf32>
// CHECK: prim.map add
func.func @promotes_and_broadcasts(%a: !torch.vtensor<[2,3],f32>, %b: !torch.vtensor<[3],si32>) -> !torch.vtensor<[2,3],f32> {
  %one = torch.constant.int 1
  %0 = torch.aten.add.Tensor %a, %b, %one : !torch.vtensor<[2,3],f32>, !torch.vtensor<[3],si32>, !torch.int -> !torch.vtensor<[2,3],f32>
  return %0 : !torch.vtensor<[2,3],f32>
}

// -----

// CHECK-LABEL: @dynamic_dimension
// CHECK: prim.reshape {{.*}} -> tensor<?xf32, #prim.sizes<["4*s0"]>>
func.func @dynamic_dimension(%x: !torch.vtensor<[?,4],f32>) -> !torch.vtensor<[?],f32> {
  %open = torch.constant.int -1
  %shape = torch.prim.ListConstruct %open : (!torch.int) -> !torch.list<int>
  %0 = torch.aten.view %x, %shape : !torch.vtensor<[?,4],f32>, !torch.list<int> -> !torch.vtensor<[?],f32>
  return %0 : !torch.vtensor<[?],f32>
}

// -----

// A window reads the storage, so the transpose has no effect. It is regular, so nothing gathers.
// CHECK-LABEL: @window_of_a_transpose
// CHECK-NOT: prim.{{transpose|gather}}
// CHECK: prim.slice {{.*}} from <[1, 2]>
// CHECK-NOT: prim.{{transpose|gather}}
func.func @window_of_a_transpose(%x: !torch.vtensor<[4,6],f32>) -> !torch.vtensor<[2,3],f32> {
  %1 = torch.constant.int 1
  %2 = torch.constant.int 2
  %3 = torch.constant.int 3
  %6 = torch.constant.int 6
  %8 = torch.constant.int 8
  %shape = torch.prim.ListConstruct %2, %3 : (!torch.int, !torch.int) -> !torch.list<int>
  %strides = torch.prim.ListConstruct %6, %1 : (!torch.int, !torch.int) -> !torch.list<int>
  %t = torch.aten.t %x : !torch.vtensor<[4,6],f32> -> !torch.vtensor<[6,4],f32>
  %w = torch.aten.as_strided %t, %shape, %strides, %8 : !torch.vtensor<[6,4],f32>, !torch.list<int>, !torch.list<int>, !torch.int -> !torch.vtensor<[2,3],f32>
  return %w : !torch.vtensor<[2,3],f32>
}

// -----

func.func @all_missing_ops_are_listed(%x: !torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32> {
  // expected-error @below {{unsupported op aten::frobnicate}}
  %0 = torch.aten.frobnicate %x : !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32>
  // expected-error @below {{unsupported op mine::twiddle}}
  %1 = torch.operator "torch.mine.twiddle"(%0) : (!torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32>
  return %1 : !torch.vtensor<[2],f32>
}

// -----

func.func @shapes_that_do_not_fit(%x: !torch.vtensor<[2,3],f32>) -> !torch.vtensor<[2,3],f32> {
  // expected-error @below {{shapes [2, 3] and [2, 3] cannot be multiplied}}
  %0 = torch.aten.mm %x, %x : !torch.vtensor<[2,3],f32>, !torch.vtensor<[2,3],f32> -> !torch.vtensor<[2,3],f32>
  return %0 : !torch.vtensor<[2,3],f32>
}
