import random

import lazuli
import pytest
import safetensors.torch
import torch
from lazuli._modules.module import TARGETS
from torch import nn

each_target = pytest.mark.parametrize("target", TARGETS)


def tied():
    model = nn.Sequential(nn.Embedding(300, 40), nn.Tanh(), nn.Linear(40, 300))
    model[2].weight = model[0].weight
    return model, torch.randint(300, (2, 3))


@each_target
@pytest.mark.parametrize("suffix", [".mlir", ".mlirbc"])
@pytest.mark.parametrize("weights", ["embedded", "arguments"])
def test_round_trip_with_tied_weights_stored_once(target, suffix, weights, tmp_path):
    (model, x), path = tied(), tmp_path / f"model{suffix}"
    module = lazuli.export(model, (x,), target=target, weights=weights)
    module.save(path)
    loaded = lazuli.load(path)
    torch.testing.assert_close(loaded(x), model(x))
    assert f'lazuli.format = 2 : i64, lazuli.target = "{target}"' in str(loaded)
    assert path.with_suffix(".safetensors").exists() == (weights == "arguments")
    one_copy = model[0].weight.nbytes * (2 if (suffix, weights) == (".mlir", "embedded") else 1)
    assert one_copy < sum(file.stat().st_size for file in tmp_path.iterdir()) < 1.5 * one_copy


@each_target
def test_a_call_runs_the_text_that_was_loaded(target, tmp_path):
    x, path = torch.randn(5), tmp_path / "edited.mlir"
    text = str(lazuli.export(torch.sin, (x,), target=target))
    path.write_text(text.replace(".sine", ".cosine").replace(".sin", ".cos"))
    torch.testing.assert_close(lazuli.load(path)(x), x.cos())


def test_a_module_keeps_the_weights_that_it_was_exported_with():
    model, x = tied()
    expected = model(x)
    modules = [lazuli.export(model, (x,), weights=how) for how in ("embedded", "arguments")]
    model[0].weight.data.zero_()
    for module in modules:
        torch.testing.assert_close(module(x), expected)


def test_a_later_format_is_refused(tmp_path):
    path = tmp_path / "later.mlir"
    text = str(lazuli.export(torch.sin, (torch.randn(5),)))
    path.write_text(text.replace("lazuli.format = 2", "lazuli.format = 3"))
    with pytest.raises(ValueError, match="upgrade it"):
        lazuli.load(path)


def test_weights_that_are_missing_or_of_another_shape(tmp_path):
    (model, x), path = tied(), tmp_path / "model.mlir"
    module = lazuli.export(model, (x,), weights="arguments")
    module.save(path)
    beside = path.with_suffix(".safetensors")
    safetensors.torch.save_file({name: x[:1].clone() for name, x in module.weights.items()}, beside)
    with pytest.raises(ValueError, match="weight should be float32 of shape"):
        lazuli.load(path)
    beside.unlink()
    with pytest.raises(FileNotFoundError, match=r"model\.safetensors"):
        lazuli.load(path)


@each_target
@pytest.mark.parametrize("suffix", [".mlir", ".mlirbc"])
def test_a_truncated_file_gets_a_diagnostic(target, suffix, tmp_path):
    (model, x), path = tied(), tmp_path / f"model{suffix}"
    lazuli.export(model, (x,), target=target).save(path)
    whole = path.read_bytes().rstrip()
    for length in [*range(0, 2000, 37), *range(0, len(whole), 4999), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="cannot load"):
            lazuli.load(path)


@each_target
def test_text_with_a_line_missing_or_moved_never_crashes(target, tmp_path):
    (model, x), path = tied(), tmp_path / "model.mlir"
    module = lazuli.export(model, (x,), target=target, weights="arguments")
    module.save(path)
    choices, refused = random.Random(0), 0
    for _ in range(40):
        lines = str(module).splitlines()
        line = lines.pop(choices.randrange(len(lines)))
        lines.insert(choices.randrange(len(lines)), choices.choice([line, ""]))
        path.write_text("\n".join(lines))
        try:
            assert lazuli.load(path)(x).shape == (2, 3, 300)
        except (ValueError, RuntimeError):
            refused += 1
    assert refused


def test_a_pickle_is_not_run(tmp_path):
    class Writes:
        def __reduce__(self):
            return open, (tmp_path / "written", "w")

    path = tmp_path / "model.mlir"
    lazuli.export(torch.nn.Linear(1, 1), (torch.ones(1),), weights="arguments").save(path)
    for file in path.with_suffix(".safetensors"), path:
        torch.save(Writes(), file)
        with pytest.raises(ValueError, match="cannot load"):
            lazuli.load(path)
    assert not (tmp_path / "written").exists()
