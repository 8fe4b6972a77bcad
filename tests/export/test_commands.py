from pathlib import Path

import lazuli
import numpy
import pytest
import safetensors.torch
import torch
import transformers
from export_models import MODELS, assert_near, logits_of, tokens
from lazuli._cli.main import main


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
        ("run model.mlir x.npy -o nowhere/y.safetensors", "there is no folder"),
        ("run model.mlir x.npy x.npy", "got more inputs"),
        ("run model.mlir .", ". is a folder"),
        ("run . x.npy", ". is a folder"),
        ("run model.mlir x.npz", "cannot read x.npz"),
        ("run model.mlir empty.npy", "cannot read empty.npy"),
        ("run model.mlir empty.SafeTensors", "not a whole safetensors file"),
        ("run model.mlir other.safetensors", "takes (input), but got the unknown name other"),
        ("run model.mlir x.npy -o x.npy", "would replace the source x.npy"),
        ("run model.mlir x.npy -o link.npy", "would replace the source model.mlir"),
        ("run model.mlir x.npy --save model.mlir", "would replace the source"),
        ("export model.pt2 -o model.pt2", "would replace the source"),
        ("export state.pt", "but by torch.save"),
        ("export .", "it has no config.json"),
        ("export a\\b.pt2", "a\\b.pt2: No such file"),
    ],
)
def test_mistakes_are_named(saved, arguments, complaint, capsys):
    numpy.savez("x.npz", x=numpy.ones(1))
    torch.save({"weight": saved}, "state.pt")
    safetensors.torch.save_file({"other": torch.ones(2, 4)}, "other.safetensors")
    Path("link.npy").symlink_to("model.mlir")
    for name in "empty.npy", "empty.SafeTensors":
        Path(name).touch()
    with pytest.raises(SystemExit) as stop:
        command(*arguments.split())
    assert stop.value.code
    assert complaint in capsys.readouterr().err


class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(2))

    def forward(self, x):
        return self.total.add_(x) * 2


def test_run_keeps_updated_weights_or_says_that_it_does_not(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    lazuli.export(Counter(), (torch.ones(2),)).save("step.mlir")
    numpy.save("x.npy", numpy.float32([1, 2]))
    command("run", "step.mlir", "x.npy")
    assert "the updates of total were not kept" in capsys.readouterr().err
    for output, complaint in ("y.npy", "--save"), ("step.safetensors", "replace the source"):
        with pytest.raises(SystemExit):
            command("run", "step.mlir", "x.npy", "-o", output)
        assert complaint in capsys.readouterr().err
    command("run", "step.mlir", "x.npy", "-o", "y.npy", "--save", "step.mlirbc")
    command("run", "step.mlirbc", "x.npy", "-o", "out.safetensors")
    found = {name: x.tolist() for name, x in safetensors.torch.load_file("out.safetensors").items()}
    assert found == {"result0": [4, 8], "total": [2, 4]}
    assert lazuli.load("step.mlir").weights["total"].tolist() == [0, 0]


def test_run_matches_names_and_keeps_a_changed_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = torch.ones(1), {"a": torch.ones(1), "b": torch.ones(1)}
    lazuli.export(lambda x, d: x.add_(d["a"]) - d["b"], example).save("m.mlir")
    numpy.save("x.npy", numpy.float32([100]))
    for prefix in "", "d_":
        named = {f"{prefix}b": torch.tensor([1.0]), f"{prefix}a": torch.tensor([10.0])}
        safetensors.torch.save_file(named, "d.safetensors")
        command("run", "m.mlir", "x.npy", "d.safetensors", "-o", "out.safetensors")
        found = safetensors.torch.load_file("out.safetensors")
        assert {name: x.item() for name, x in found.items()} == {"result0": 109, "x": 110}


def distilled():
    """It has no parameter for the tokens' types."""
    config = transformers.DistilBertConfig(vocab_size=7, dim=8, n_layers=1, n_heads=2, hidden_dim=8)
    return transformers.DistilBertForSequenceClassification(config).eval()


@pytest.mark.parametrize("make_model", [lambda: MODELS["bert"]()[0], distilled])
def test_every_input_of_the_tokenizer_is_taken_in_one_size(
    make_model, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b"]
    tokenizer = transformers.BertTokenizer(vocab={word: i for i, word in enumerate(words)})
    model = make_model()
    for part in model, tokenizer:
        part.save_pretrained("bert")
    with pytest.raises(SystemExit):
        command("export", "bert", "-o", "bert/config.json")
    assert "would replace the source" in capsys.readouterr().err
    command("export", "bert", "--dynamic", "--weights", "arguments", "-o", "bert/model.mlir")
    assert Path("bert/model.mlir.safetensors").exists()

    module = lazuli.load("bert/model.mlir")
    inputs = tokenizer(["a b"] * 3, ["b a a"] * 3, return_tensors="pt")
    assert_near(module(inputs), model(**inputs).logits)
    for short in inputs["token_type_ids"][:2], inputs["token_type_ids"][:, :4]:
        with pytest.raises((ValueError, RuntimeError)):
            module(**{**inputs, "token_type_ids": short})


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
