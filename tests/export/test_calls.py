"""Files with several functions."""

import lazuli
import pytest
import torch

VECTOR = "!torch.vtensor<[2],f32>"


def function(name, *callees, visibility="private"):
    lines = [f"func.func {visibility} @{name}(%v0: {VECTOR}) -> {VECTOR} {{"]
    for i, callee in enumerate(callees):
        lines.append(f"%v{i + 1} = call @{callee}(%v{i}) : ({VECTOR}) -> {VECTOR}")
    lines.append(f"%y = torch.aten.sin %v{len(callees)} : {VECTOR} -> {VECTOR}")
    return "\n".join([*lines, f"return %y : {VECTOR}", "}\n"])


def load(folder, *functions):
    (folder / "m.mlir").write_text("".join(functions))
    return lazuli.load(folder / "m.mlir")


@pytest.mark.parametrize(("entry", "others"), [("forward", "private"), ("main", "")])
def test_the_entry_may_come_last_and_call_the_others(entry, others, tmp_path):
    helpers = function("a", visibility=others), function("b", "a", "a")
    module, x = load(tmp_path, *helpers, function(entry, "b", visibility="")), torch.randn(2)
    torch.testing.assert_close(module(x), x.sin().sin().sin().sin())


def test_two_entries_are_refused_with_the_line(tmp_path):
    with pytest.raises(ValueError, match=r"m.mlir:5: both @a and @b are public"):
        load(tmp_path, function("a", visibility=""), function("b", visibility=""))


@pytest.mark.parametrize("callee", ["main", "a"])
def test_recursion_is_refused(callee, tmp_path):
    with pytest.raises(ValueError, match=f"{callee} calls itself"):
        load(tmp_path, function("main", "a", visibility=""), function("a", callee))


def test_calls_that_multiply_are_refused(tmp_path):
    doubling = [function(f"f{i}", f"f{i + 1}", f"f{i + 1}") for i in range(40)]
    with pytest.raises(ValueError, match="more than 2097152 ops"):
        load(tmp_path, function("main", "f0", visibility=""), *doubling, function("f40"))


def test_a_global_weight_is_refused_with_its_line(tmp_path):
    with pytest.raises(ValueError, match=r"m.mlir:1.*util.global"):
        load(tmp_path, "util.global private @w = dense<1.0> : tensor<2xf32>\n", function("main"))
