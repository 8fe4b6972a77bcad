import lazuli
import pytest
import torch
from lazuli._export import lowering
from torch.export import Dim


def program(x, y):
    return {"joined": torch.cat([x, x]), "sums": (y.sum(0), x.argmax(1))}


@pytest.mark.parametrize("target", ["torch", "linalg", "stablehlo"])
def test_results_and_sizes_have_the_users_names(target, tmp_path):
    shapes = {0: Dim("batch")}, {1: Dim.DYNAMIC}
    module = lazuli.export(program, (torch.ones(4, 3), torch.ones(2, 5)), None, target, shapes)
    module.save(tmp_path / "m.mlir")
    inputs, results = lazuli.load(tmp_path / "m.mlir").signature
    assert inputs == [("x", torch.float32, ("batch", 3)), ("y", torch.float32, (2, "y.shape[1]"))]
    assert results == [
        ("joined", torch.float32, ("2*batch", 3)),
        ("sums_0", torch.float32, ("y.shape[1]",)),
        ("sums_1", torch.int64, ("batch",)),
    ]


def test_a_program_keeps_the_names_of_its_results():
    model = torch.nn.Module()
    model.forward = lambda x: (x + 1, {"none": None, "twice": x * 2})
    module = lazuli.export(torch.export.export(model, (torch.ones(2),)), target="tosa")
    assert [result.name for result in module.signature.results] == ["result0", "1_twice"]


def test_large_weights_are_arguments_by_default(monkeypatch):
    monkeypatch.setattr(lowering, "_MOST_EMBEDDED_BYTES", 100)
    x = torch.ones(4)
    assert not lazuli.export(torch.nn.Linear(4, 5), (x,)).weights
    assert list(lazuli.export(torch.nn.Linear(4, 6), (x,)).weights) == ["weight", "bias"]
    assert not lazuli.export(torch.nn.Linear(4, 6), (x,), weights="embedded").weights
