import lazuli
import numpy
import pytest
import safetensors.torch
import torch
from export_models import MODELS, assert_near, logits_of, tokens
from lazuli._cli import main


def command(*arguments):
    main(list(map(str, arguments)))


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """A linear layer, in model.pt2 and model.mlir, and its input in x.npy."""
    monkeypatch.chdir(tmp_path)
    model, x = torch.nn.Linear(4, 3), torch.randn(2, 4)
    torch.export.save(torch.export.export(model, (x,)), "model.pt2")
    numpy.save("x.npy", x.numpy())
    command("export", "model.pt2", "--target", "tosa", "-o", "model.mlir")
    return model(x).detach()


def test_export_prints_and_run_writes(saved, capsys):
    command("export", "model.pt2", "-t", "linalg")
    assert "linalg." in capsys.readouterr().out
    command("run", "model.mlir", "x.npy")
    assert "result0: float32 [2, 3]" in capsys.readouterr().out
    command("run", "model.mlir", "x.npy", "-o", "y.npy")
    torch.testing.assert_close(torch.from_numpy(numpy.load("y.npy")), saved)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("run model.mlir", "the module takes (input)"),
        ("run model.mlir model.pt2", "cannot read model.pt2"),
        ("run x.npy", "cannot load x.npy"),
        ("run nothing.mlir", "nothing.mlir"),
        ("export x.npy", "not written by torch.export.save"),
        ("export model.pt2 --weights arguments", "needs --output"),
        ("export model.pt2 -o nowhere/model.mlir", "there is no folder"),
    ],
)
def test_mistakes_are_named(saved, arguments, complaint, capsys):
    with pytest.raises(SystemExit) as stop:
        command(*arguments.split())
    assert stop.value.code
    assert complaint in capsys.readouterr().err


def test_a_hugging_face_model_with_inputs_by_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, (ids, mask) = MODELS["bert"]()[0], tokens(3, 7)
    model.save_pretrained("bert")
    command(
        "export", "bert", "-t", "stablehlo", "--dynamic", "--weights", "arguments", "-o", "m.mlirbc"
    )
    safetensors.torch.save_file({"attention_mask": mask, "input_ids": ids}, "in.safetensors")
    command("run", "m.mlirbc", "in.safetensors", "-o", "out.safetensors")
    found = safetensors.torch.load_file("out.safetensors")["result0"]
    assert_near(found, logits_of(model, (ids, mask)))
    assert lazuli.load("m.mlirbc").weights.keys() >= {"classifier.weight"}
