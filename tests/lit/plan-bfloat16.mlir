// RUN: lazuli-opt %s --plan=cpu=avx512-bf16 | FileCheck %s --check-prefix=NARROW
// RUN: lazuli-opt %s --plan=cpu=avx512 | FileCheck %s --check-prefix=WIDE
// RUN: not lazuli-opt %s --plan=cpu=sse 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// NARROW: matmul %0[64, 512] bfloat16 by %1[512, 256] bfloat16 to %{{[0-9]+}}[64, 256], then kernel
// WIDE: matmul %{{[0-9]+}}[64, 512] by %1[512, 256] bfloat16 to
// UNKNOWN: unknown cpu 'sse'
func.func @main(%x: !torch.vtensor<[64,512],bf16>, %y: !torch.vtensor<[512,256],bf16>) -> !torch.vtensor<[64,256],bf16> {
  %0 = torch.aten.mm %x, %y : !torch.vtensor<[64,512],bf16>, !torch.vtensor<[512,256],bf16> -> !torch.vtensor<[64,256],bf16>
  return %0 : !torch.vtensor<[64,256],bf16>
}
