import re

import pytest
import torch
from lazuli import _C


def compile_something():
    _C.forget_graphs()
    return (torch.ones(4, 8).to("lazy") @ torch.ones(8, 8).to("lazy")).exp().cpu()


def test_each_stage_is_shown(monkeypatch, capfd):
    monkeypatch.setenv("LAZULI_DUMP", "torch, Prim,plan,kernel,asm")
    compile_something()
    _, *parts = re.split(r"// ---- (.*)\n", capfd.readouterr().err)
    stages = dict(zip(parts[::2], parts[1::2], strict=True))
    assert list(stages) == ["torch", "prim", "plan", "kernel 0", "asm of kernel 0"]
    signs = ["torch.aten.mm", "prim.matmul", "step 0, mm + exp: matmul", "vector<", "vfmadd"]
    assert all(sign in text for sign, text in zip(signs, stages.values(), strict=True))


def test_only_the_named_stages_are_shown(monkeypatch, capfd):
    monkeypatch.setenv("LAZULI_DUMP", "plan")
    compile_something()
    assert re.findall(r"// ---- (.*)", capfd.readouterr().err) == ["plan"]


def test_an_unknown_stage_is_refused(monkeypatch):
    monkeypatch.setenv("LAZULI_DUMP", "llvm")
    with pytest.raises(RuntimeError, match="takes some of torch,prim,plan,kernel,asm"):
        compile_something()
