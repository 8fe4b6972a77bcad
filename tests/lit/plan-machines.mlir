// RUN: lazuli-opt %s --plan=cpu=avx2 | FileCheck %s -DCPU=avx2 -DLANES=8
// RUN: lazuli-opt %s --plan=cpu=avx512 | FileCheck %s -DCPU=avx512 -DLANES=16
// RUN: bind_plan %s avx2 1 | FileCheck %s --check-prefix=BOUND -DTHREADS=1
// RUN: bind_plan %s avx2 7 | FileCheck %s --check-prefix=BOUND -DTHREADS=7
// RUN: bind_plan %s avx512 1 | FileCheck %s --check-prefix=BOUND -DTHREADS=1
// RUN: bind_plan %s avx512 7 | FileCheck %s --check-prefix=BOUND -DTHREADS=7
// RUN: bind_plan %s avx2 64 | FileCheck %s --check-prefix=MANY
// RUN: bind_plan %s avx512 64 | FileCheck %s --check-prefix=MANY

// CHECK: plan for [[CPU]]
// CHECK: kernel 1: 2 loops, [[LANES]] lanes

// Large steps take every thread, and a small one wakes none.
// BOUND: step 0: [[THREADS]] threads, 512x768x3072, packs
// BOUND-NEXT: step 1: [[THREADS]] threads
// BOUND: step 3: [[THREADS]] threads, {{.*}} Winograd 4x4, packs
// BOUND-NEXT: step 4: 1 threads

// MANY: step 0: 64 threads, 512x768x3072, packs
// MANY-NEXT: step 1: 64 threads
// MANY: step 3: {{[3-6][0-9]}} threads, {{.*}} Winograd 4x4, packs
// MANY-NEXT: step 4: 1 threads
func.func @main(%x: !torch.vtensor<[512,768],f32>, %weight: !torch.vtensor<[768,3072],f32> {lazuli.weight}, %images: !torch.vtensor<[8,64,56,56],f32>, %filter: !torch.vtensor<[64,64,3,3],f32> {lazuli.weight}, %small: !torch.vtensor<[100],f32>) -> (!torch.vtensor<[512,3072],f32>, !torch.vtensor<[512,3072],f32>, !torch.vtensor<[8,64,56,56],f32>, !torch.vtensor<[100],f32>) {
  %none = torch.constant.none
  %one = torch.constant.int 1
  %ones = torch.prim.ListConstruct %one, %one : (!torch.int, !torch.int) -> !torch.list<int>
  %0 = torch.aten.mm %x, %weight : !torch.vtensor<[512,768],f32>, !torch.vtensor<[768,3072],f32> -> !torch.vtensor<[512,3072],f32>
  %1 = torch.aten.softmax.int %0, %one, %none : !torch.vtensor<[512,3072],f32>, !torch.int, !torch.none -> !torch.vtensor<[512,3072],f32>
  %2 = torch.aten.conv2d %images, %filter, %none, %ones, %ones, %ones, %one : !torch.vtensor<[8,64,56,56],f32>, !torch.vtensor<[64,64,3,3],f32>, !torch.none, !torch.list<int>, !torch.list<int>, !torch.list<int>, !torch.int -> !torch.vtensor<[8,64,56,56],f32>
  %3 = torch.aten.relu %small : !torch.vtensor<[100],f32> -> !torch.vtensor<[100],f32>
  return %0, %1, %2, %3 : !torch.vtensor<[512,3072],f32>, !torch.vtensor<[512,3072],f32>, !torch.vtensor<[8,64,56,56],f32>, !torch.vtensor<[100],f32>
}
