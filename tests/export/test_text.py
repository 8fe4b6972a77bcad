"""Torch-dialect text, through `lazuli.load` and `lazuli-opt`."""

import re
from pathlib import Path

import lazuli
import pytest
import torch
from lazuli._modules.module import TARGETS
from tosa_checks import run_tool

HERE = Path(__file__).parent


@pytest.fixture(params=TARGETS)
def lowered(request, tmp_path):
    def load(name):
        if request.param == "torch":
            return lazuli.load(HERE / name)
        path, option = tmp_path / name, f"--torch-to-{request.param}"
        done = run_tool("lazuli-opt", HERE / name, option, "-o", path)
        assert done.returncode == 0, done.stderr
        return lazuli.load(path)

    return load


def test_windows_read_the_storage(lowered):
    block, turned, sliding = lowered("windows.mlir")(torch.arange(20.0).view(4, 5))
    assert block.tolist() == turned.tolist() == [[6, 7, 8], [11, 12, 13]]
    assert sliding.tolist() == [[0, 1, 2], [2, 3, 4]]


def test_nested_windows_are_one_slice(lowered):
    module, mask = lowered("nested_windows.mlir"), torch.rand(1, 1, 1024, 1024) < 0.5
    assert torch.equal(module(mask), mask[:, :, :128, :128])
    slices = re.findall(r"\.(extract_slice|slice|gather|extract)\b", str(module))
    assert slices in (["slice"], ["extract_slice"]) or "torch.aten" in str(module)


def test_sizes_and_numbers_become_tensors_and_back(lowered):
    x = torch.randn(4, 5)
    scaled, columns = lowered("numbers.mlir")(x, torch.tensor(3))
    torch.testing.assert_close(scaled, x * 3)
    assert (columns.item(), columns.dtype) == (5, torch.int64)


def test_the_spellings_of_torch_mlirs_own_passes(tmp_path):
    vector, matrix = "!torch.vtensor<[2],si64>", "!torch.vtensor<[2,2],si64>"
    row, indices = "!torch.vtensor<[1,2],si64>", "!torch.list<vtensor<[2],si64>>"
    (tmp_path / "m.mlir").write_text(f"""
    func.func @main(%x: {row}, %flag: !torch.bool) -> {matrix} {{
      torch.runtime.assert %flag, "no {{flag}}"
      %zero = torch.constant.int 0
      %two = torch.constant.int 2
      %dims = torch.prim.ListConstruct %zero : (!torch.int) -> !torch.list<int>
      %i = torch.prims.squeeze %x, %dims : {row}, !torch.list<int> -> {vector}
      %all = torch.prim.ListConstruct %i : ({vector}) -> {indices}
      %y = torch.aten.index.Tensor_hacked_twin %i, %all : {vector}, {indices} -> {vector}
      %shape = torch.prim.ListConstruct %two, %two : (!torch.int, !torch.int) -> !torch.list<int>
      %z = torch.aten.broadcast_to %y, %shape : {vector}, !torch.list<int> -> {matrix}
      return %z : {matrix}
    }}""")
    module, x = lazuli.load(tmp_path / "m.mlir"), torch.tensor([[1, 0]])
    assert module(x, True).tolist() == [[0, 1], [0, 1]]
    with pytest.raises(RuntimeError, match=r"no \{flag\}"):
        module(x, False)
