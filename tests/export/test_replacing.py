"""What `save` may replace, and what `load` finds while or after it is cut short."""

import os
import shutil
import threading
from pathlib import Path

import lazuli
import pytest
import safetensors.torch
import torch

X = torch.ones(1)


def scaling(factor, last=torch.nn.ReLU):
    layer = torch.nn.Linear(1, 1, bias=False).requires_grad_(False)
    layer.weight.fill_(factor)
    return lazuli.export(torch.nn.Sequential(layer, last()), (X,), weights="arguments")


@pytest.fixture(scope="module")
def two():
    return scaling(2)


@pytest.fixture(scope="module")
def minus_three():
    """With the other's weights it gives 2, and the other with its weights gives 0."""
    return scaling(-3, torch.nn.Identity)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def value(path):
    return lazuli.load(path)(X).item()


def files():
    return sorted(os.listdir())


def save_in_format_1(module, path):
    Path(path).write_text(str(module).replace("lazuli.format = 2", "lazuli.format = 1"))
    safetensors.torch.save_file(module.weights, Path(path).with_suffix(".safetensors"))


def test_a_checkpoint_is_left_alone(two, minus_three):
    safetensors.torch.save_file(two.weights, "m.safetensors")
    before = Path("m.safetensors").read_bytes()
    for module in two, minus_three:
        module.save("m.mlir")
    assert value("m.mlir") == -3 and Path("m.safetensors").read_bytes() == before
    assert files() == ["m.mlir", "m.mlir.safetensors", "m.safetensors"]
    assert str(lazuli.load("m.mlir")) == str(minus_three)
    with pytest.raises(FileExistsError, match=r"m\.safetensors"):
        two.save("m")
    os.remove("m.safetensors")
    two.save("m.mlir")
    assert value("m.mlir") == 2 and files() == ["m.mlir", "m.safetensors"]


def test_modules_share_equal_weights_until_one_changes(two, minus_three):
    two.save("m.mlir")
    two.save("m.MLIRBC")
    assert len(files()) == 3 and Path("m.MLIRBC").read_bytes().startswith(b"ML\xefR")
    minus_three.save("m.mlir")
    assert (value("m.mlir"), value("m.MLIRBC")) == (-3, 2)


def test_a_renamed_pair_is_loaded_and_replaced(two, minus_three):
    two.save("a.mlir")
    for suffix in "mlir", "safetensors":
        os.rename(f"a.{suffix}", f"b.{suffix}")
    assert value("b.mlir") == 2
    minus_three.save("b.mlir")
    assert value("b.mlir") == -3 and files() == ["b.mlir", "b.safetensors"]


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_pair_of_format_1_is_replaced_unless_it_is_shared(is_shared, two, minus_three):
    for name in ["m.mlir", "m.txt"][: 1 + is_shared]:
        save_in_format_1(two, name)
    minus_three.save("m.mlir")
    assert value("m.mlir") == -3 and Path("m.mlir.safetensors").exists() == is_shared
    assert not is_shared or value("m.txt") == 2


def test_a_killed_save_of_format_1_is_read_and_finished(two, minus_three):
    os.mkdir(".m.mlir.saving")
    save_in_format_1(two, ".m.mlir.saving/m.mlir")
    assert value("m.mlir") == 2
    minus_three.save("m.mlir")
    assert value("m.mlir") == -3 and files() == ["m.mlir", "m.safetensors"]


def test_only_weights_that_fit_are_loaded(two, minus_three):
    two.save("m.mlir")
    minus_three.save("other.mlir")
    weights = Path("m.safetensors")
    weights.write_bytes(weights.read_bytes()[:-1] + b"A")
    with pytest.raises(ValueError, match="damaged"):
        lazuli.load("m.mlir")
    shutil.copy("other.safetensors", weights)
    with pytest.raises(ValueError, match="another module"):
        lazuli.load("m.mlir")
    safetensors.torch.save_file({"0.weight": torch.ones(1, 1), "extra": X}, weights)
    with pytest.raises(ValueError, match="extra, which is no weight"):
        lazuli.load("m.mlir")
    safetensors.torch.save_file({"0.weight": torch.full((1, 1), 7.0)}, weights)
    assert value("m.mlir") == 7


def test_links_and_modes_are_kept(two, minus_three):
    os.mkdir("store")
    Path("store/v1.mlir").touch(0o600)
    os.symlink("store/v1.mlir", "latest.mlir")
    two.save("latest.mlir")
    os.rename("store/v1.safetensors", "blob")
    os.symlink("../blob", "store/v1.safetensors")
    minus_three.save("latest.mlir")
    assert value("latest.mlir") == value("store/v1.mlir") == -3
    assert os.path.islink("latest.mlir") and os.path.islink("store/v1.safetensors")
    assert {os.stat(name).st_mode & 0o777 for name in ("latest.mlir", "blob")} == {0o600}
    os.chmod("blob", 0o400)
    with pytest.raises(PermissionError, match="read-only"):
        two.save("latest.mlir")
    assert value("latest.mlir") == -3 and files() == ["blob", "latest.mlir", "store"]


def test_a_pipe_is_written_through(two):
    os.mkfifo("pipe")
    module = lazuli.export(torch.neg, (X,))
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        module.save("pipe")
        assert reader.read() == str(module)
        with pytest.raises(ValueError, match="pipe"):
            two.save("pipe")
    assert Path("pipe").is_fifo() and files() == ["pipe"]


@pytest.mark.parametrize("renames", range(3))
@pytest.mark.parametrize("is_killed", [False, True])
@pytest.mark.parametrize("save_old", [lazuli.Module.save, save_in_format_1])
def test_a_save_cut_short_leaves_the_old_module_or_the_new(
    save_old, is_killed, renames, two, minus_three, monkeypatch
):
    save_old(two, "m.mlir")
    left, rename = iter(range(renames)), os.replace

    def interrupted(*paths):
        if next(left, None) is None:
            raise KeyboardInterrupt
        rename(*paths)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", interrupted)
        if is_killed:  # nothing cleans up
            patch.setattr(shutil, "rmtree", lambda *_, **__: None)
        minus_three.save("m.mlir")
    assert value("m.mlir") == (-3 if renames == 2 else 2)
    two.save("m.mlir")
    assert value("m.mlir") == 2 and files() == ["m.mlir", "m.safetensors"]


def test_loads_and_saves_at_the_same_time(two, minus_three):
    two.save("m.mlir")
    savers = [
        threading.Thread(target=lambda module=module: [module.save("m.mlir") for _ in range(30)])
        for module in (two, minus_three)
    ]
    for saver in savers:
        saver.start()
    while any(saver.is_alive() for saver in savers):
        module = lazuli.load("m.mlir")
        assert module.weights["0.weight"].item() == (2 if "relu" in str(module) else -3)
    assert files() == ["m.mlir", "m.safetensors"]


@pytest.mark.parametrize("target", ["torch", "linalg", "tosa", "stablehlo"])
@pytest.mark.parametrize("name", ["m.mlir", "m.mlirbc"])
def test_the_files_hold_no_absolute_path(target, name, tmp_path):
    model = torch.nn.Sequential(torch.nn.Embedding(3, 2))
    example = (torch.tensor([1]),)
    lazuli.export(model, example, target=target, weights="arguments").save(tmp_path / name)
    lazuli.load(tmp_path / name).save(tmp_path / name)
    for file in tmp_path.iterdir():
        for folder in tmp_path, Path(torch.__file__).parent, Path(__file__).parent:
            assert bytes(folder) not in file.read_bytes()
