// RUN: lazuli-opt %s --split-input-file --plan | FileCheck %s

// Element-wise ops and the reduction after them are one kernel.
// CHECK-LABEL: plan for avx2
// CHECK: step 0, tanh + softmax: kernel 0(
// CHECK-NOT: step 1
func.func @fusion(%x: !torch.vtensor<[64,100],f32>) -> !torch.vtensor<[64,100],f32> {
  %none = torch.constant.none
  %one = torch.constant.int 1
  %0 = torch.aten.tanh %x : !torch.vtensor<[64,100],f32> -> !torch.vtensor<[64,100],f32>
  %1 = torch.aten.softmax.int %0, %one, %none : !torch.vtensor<[64,100],f32>, !torch.int, !torch.none -> !torch.vtensor<[64,100],f32>
  return %1 : !torch.vtensor<[64,100],f32>
}

// -----

// A view costs no step, a weight is prepared, and what follows a matmul is its epilogue.
// CHECK-LABEL: plan for avx2
// CHECK: preparation 0: input 1
// CHECK-NEXT: step 0, mm + relu: matmul %0[64, 512] by %{{[0-9]+}}[512, 256] strides [1, 512] to {{.*}}, then kernel 0
// CHECK-NOT: step 1
func.func @epilogue(%x: !torch.vtensor<[64,512],f32>, %weight: !torch.vtensor<[256,512],f32> {lazuli.weight}) -> !torch.vtensor<[64,256],f32> {
  %0 = torch.aten.t %weight : !torch.vtensor<[256,512],f32> -> !torch.vtensor<[512,256],f32>
  %1 = torch.aten.mm %x, %0 : !torch.vtensor<[64,512],f32>, !torch.vtensor<[512,256],f32> -> !torch.vtensor<[64,256],f32>
  %2 = torch.aten.relu %1 : !torch.vtensor<[64,256],f32> -> !torch.vtensor<[64,256],f32>
  return %2 : !torch.vtensor<[64,256],f32>
}

// -----

// Attention is one step, and its scores are in no slot of the arena.
// CHECK-LABEL: plan for avx2
// CHECK-NOT: temporary
// CHECK: step 0, {{.*}}: attention
// CHECK-NOT: step 1
func.func @attention(%q: !torch.vtensor<[1,12,128,64],f32>) -> !torch.vtensor<[1,12,128,64],f32> {
  %none = torch.constant.none
  %false = torch.constant.bool false
  %zero = torch.constant.float 0.0
  %0 = torch.aten.scaled_dot_product_attention %q, %q, %q, %none, %zero, %false, %none, %false : !torch.vtensor<[1,12,128,64],f32>, !torch.vtensor<[1,12,128,64],f32>, !torch.vtensor<[1,12,128,64],f32>, !torch.none, !torch.float, !torch.bool, !torch.none, !torch.bool -> !torch.vtensor<[1,12,128,64],f32>
  return %0 : !torch.vtensor<[1,12,128,64],f32>
}

// -----

// A row goes into its cache in place, after the check of its index.
// CHECK-LABEL: plan for avx2
// CHECK: [[NEW:%[0-9]+]] = output 0, 1024000 bytes, in %0
// CHECK: index_copy: check
// CHECK-NEXT: index_copy: [[NEW]] takes over %0
// CHECK-NEXT: index_copy: kernel {{.*}}, 32 items
// CHECK-NOT: step
func.func @in_place(%cache: !torch.tensor<[1000,256],f32>, %at: !torch.vtensor<[1],si64>, %row: !torch.vtensor<[1,256],f32>) {
  %zero = torch.constant.int 0
  %old = torch.copy.to_vtensor %cache : !torch.vtensor<[1000,256],f32>
  %new = torch.aten.index_copy %old, %zero, %at, %row : !torch.vtensor<[1000,256],f32>, !torch.int, !torch.vtensor<[1],si64>, !torch.vtensor<[1,256],f32> -> !torch.vtensor<[1000,256],f32>
  torch.overwrite.tensor.contents %new overwrites %cache : !torch.vtensor<[1000,256],f32>, !torch.tensor<[1000,256],f32>
  return
}

// -----

// One plan serves every number of rows.
// CHECK-LABEL: plan for avx2
// CHECK: %0 = input 0, 400*s0 bytes
// CHECK: step 0, cumsum: scan add %0[s0, 100] to %{{[0-9]+}}[s0, 100]
func.func @symbols(%x: !torch.vtensor<[?,100],f32>) -> !torch.vtensor<[?,100],f32> {
  %none = torch.constant.none
  %one = torch.constant.int 1
  %rows = torch.symbolic_int "s0" {min_val = 2, max_val = 1000, hint = 7} : !torch.int
  torch.bind_symbolic_shape %x, [%rows], affine_map<()[s0] -> (s0, 100)> : !torch.vtensor<[?,100],f32>
  %0 = torch.aten.cumsum %x, %one, %none : !torch.vtensor<[?,100],f32>, !torch.int, !torch.none -> !torch.vtensor<[?,100],f32>
  return %0 : !torch.vtensor<[?,100],f32>
}
