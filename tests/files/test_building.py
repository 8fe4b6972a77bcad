"""`lazuli.build`, and `lazuli build`."""

import os

import lazuli
import lazuli_runtime
import pytest
import torch
import transformers
from export_models import assert_near
from lazuli import _C
from running import command


def doubling(**options):
    return lazuli.export(lambda x: x * 2, (torch.ones(3),), **options)


def test_two_builds_give_the_same_bytes_and_name_no_folder(tally_modules, tally_file, tmp_path):
    lazuli.build(lazuli.bundle(tally_modules), tmp_path / "again.lazuli")
    assert (tmp_path / "again.lazuli").read_bytes() == tally_file.read_bytes()
    assert os.fsencode(os.path.dirname(__file__)) not in tally_file.read_bytes()


def test_a_failed_build_leaves_the_old_file(tmp_path, monkeypatch):
    def interrupted(functions, cpu, write):
        write(0, memoryview(b"half"))
        raise KeyboardInterrupt

    (path := tmp_path / "m.lazuli").write_text("old")
    monkeypatch.setattr(_C, "build_file", interrupted)
    with pytest.raises(KeyboardInterrupt):
        lazuli.build(doubling(), path)
    assert path.read_text() == "old" and os.listdir(tmp_path) == ["m.lazuli"]


def test_a_loaded_model_outlasts_a_new_build(tmp_path):
    lazuli.build(doubling(), path := tmp_path / "m.lazuli")
    old = lazuli_runtime.load(path)
    lazuli.build(lazuli.export(torch.neg, (torch.ones(3),)), path)
    assert (old([1, 2, 3])[2], lazuli_runtime.load(path)([1, 2, 3])[2]) == (6, -3)


def test_what_cannot_be_built(tmp_path):
    path = tmp_path / "m.lazuli"
    with pytest.raises(ValueError, match="this one is linalg; export it with no target"):
        lazuli.build(doubling(target="linalg"), path)
    with pytest.raises(ValueError, match="unknown cpu 'arm'; the choices are x86-64 and aarch64"):
        lazuli.build(doubling(), path, "arm")
    with pytest.raises(TypeError, match="not a ReLU"):
        lazuli.build(torch.nn.ReLU(), path)
    with pytest.raises(FileNotFoundError, match="there is no folder"):
        lazuli.build(doubling(), tmp_path / "missing" / "m.lazuli")
    with pytest.raises(ValueError, match=r"another kind of file; use \.lazuli"):
        lazuli.build(doubling(), tmp_path / "m.MLIR")
    assert not os.listdir(tmp_path)


def test_a_built_file_is_no_module(layer_file):
    with pytest.raises(ValueError, match="it is a built file, which lazuli-run"):
        lazuli.load(layer_file)


def test_the_command_takes_a_saved_module_and_spares_its_files(layer, x, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lazuli.export(layer, (torch.ones(5, 6),), weights="arguments").save("m.mlir")
    assert command("build m.mlir -o m.lazuli") == 0
    assert_near(torch.from_numpy(lazuli_runtime.load("m.lazuli")(x)), layer(torch.from_numpy(x)))
    for mistake in "-o m.mlir", "-o m.safetensors", "-o other.lazuli --dynamic":
        assert command(f"build m.mlir {mistake}") == 1
    assert lazuli.load("m.mlir").weights.keys() == {"weight", "bias"}


@torch.no_grad()
def test_the_command_takes_a_hugging_face_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = transformers.GPT2Config(n_embd=32, n_layer=1, n_head=2, vocab_size=99)
    (model := transformers.GPT2LMHeadModel(config).eval()).save_pretrained("gpt")
    assert command("build gpt --dynamic --length 8 -o gpt.lazuli") == 0
    ids, mask = torch.randint(99, (1, 21)), torch.ones(1, 21, dtype=torch.int64)
    found = lazuli_runtime.load("gpt.lazuli")(input_ids=ids.numpy(), attention_mask=mask.numpy())
    assert_near(torch.from_numpy(found), model(ids).logits)
