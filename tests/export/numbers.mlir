func.func @numbers(%x: !torch.vtensor<[4,5],f32>, %n: !torch.vtensor<[],si64>) -> (!torch.vtensor<[4,5],f32>, !torch.vtensor<[],si64>) {
  %one = torch.constant.int 1
  %factor = torch.aten.Int.Tensor %n : !torch.vtensor<[],si64> -> !torch.int
  %scaled = torch.aten.mul.Scalar %x, %factor : !torch.vtensor<[4,5],f32>, !torch.int -> !torch.vtensor<[4,5],f32>
  %size = torch.aten.size.int %x, %one : !torch.vtensor<[4,5],f32>, !torch.int -> !torch.int
  %columns = torch.prim.NumToTensor.Scalar %size : !torch.int -> !torch.vtensor<[],si64>
  return %scaled, %columns : !torch.vtensor<[4,5],f32>, !torch.vtensor<[],si64>
}
