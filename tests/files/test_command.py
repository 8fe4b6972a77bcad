"""`lazuli-run`."""

import os
import re

import lazuli
import numpy
import pytest
import safetensors.numpy
import torch
from built_files import lazuli_run
from numpy.testing import assert_allclose


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch, x):
    monkeypatch.chdir(tmp_path)
    numpy.save("x.npy", x)


def complaint(*words):
    done = lazuli_run(*words)
    assert done.returncode == 1 and not done.stdout
    return done.stderr


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize(("order", "dtype"), [("C", "<f4"), ("F", "<f4"), ("F", ">f4")])
def test_npy_files_as_numpy_writes_them(layer, layer_file, x, version, order, dtype):
    with open("X.NPY", "wb") as file:
        numpy.lib.format.write_array(file, x.astype(dtype, order), version)
    assert lazuli_run(layer_file, "X.NPY", "-o", "Y.NPY").returncode == 0
    assert_allclose(numpy.load("Y.NPY"), layer(torch.from_numpy(x)), rtol=1e-5)


@pytest.mark.parametrize("shape", [(), (0,), (3,), (2, 1, 3)])
@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "i8", "f2", "f8"])
def test_each_rank_and_dtype_comes_back(shape, dtype):
    given = numpy.arange(numpy.prod(shape, dtype=int)).reshape(shape).astype(dtype)
    lazuli.build(lazuli.export(torch.clone, (torch.from_numpy(given),)), "m.lazuli")
    numpy.save("x.npy", given)
    lazuli_run("m.lazuli", "x.npy", "-o", "y.npy")
    numpy.testing.assert_array_equal(numpy.load("y.npy"), given, strict=True)


def test_state_goes_from_one_run_to_the_next(tally, tally_file):
    safetensors.numpy.save_file({"scale": numpy.ones(2, "f")}, "scale.safetensors")
    numpy.save("ids.npy", [1, 2])
    add = tally_file, "-f", "add", "scale.safetensors", "ids.npy"
    lazuli_run(*add, "-o", "1.safetensors")
    lazuli_run(*add, "1.safetensors", "-o", "2.safetensors")
    found, total = safetensors.numpy.load_file("2.safetensors"), 2 * tally.table.weight[1:3].sum(0)
    assert_allclose([*found["total"], found["mean"]], [*total, total.mean()], rtol=1e-5)
    printed = lazuli_run(*add)
    assert printed.stdout.startswith("mean: float32 []\n") and "not kept" in printed.stderr
    assert not lazuli_run(tally_file, "-f", "read", "2.safetensors").stderr


def test_describing_and_timing(tally_file, layer_file):
    described = lazuli_run(tally_file, "--describe", env={"LAZULI_NO_AVX512": "1"}).stdout
    assert described.splitlines() == [
        "function add",
        "  input ids: int64 [count]",
        "  input scale: float32 [count]",
        "  result mean: float32 []",
        "function read",
        "  result result0: float32 [4]",
        "state total: float32 [4]",
        "runs with avx2",
    ]
    timed = lazuli_run(layer_file, "x.npy", "--time", "--threads", "1").stdout
    assert re.fullmatch(r"first result after [\d.]+ ms\nmedian of \d+ runs [\d.]+ ms\n", timed)


def test_mistakes(layer_file, tally_file, x):
    safetensors.numpy.save_file({"other": x}, "other.safetensors")
    numpy.save("double.npy", x.astype("d"))
    numpy.save("complex.npy", x.astype("F"))
    assert "main takes (input), but got no input" in complaint(layer_file)
    assert "more inputs" in complaint(layer_file, "x.npy", "x.npy")
    assert "the unknown name other" in complaint(layer_file, "other.safetensors")
    assert "input should be float32" in complaint(layer_file, "double.npy")
    assert "complex.npy: Lazuli has no dtype <c8" in complaint(layer_file, "complex.npy")
    assert "none.npy: No such file" in complaint(layer_file, "none.npy")
    assert "choose one of add, read with --function" in complaint(tally_file, "x.npy")
    assert "a .npy or a .safetensors file" in complaint(layer_file, "x.npy", "-o", "y.txt")
    for words in [], [layer_file, "--threads", "0"], [layer_file, "--unknown"]:
        assert lazuli_run(*words).returncode == 2


@pytest.mark.parametrize("name", ["x.npy", "x.safetensors"])
def test_an_input_that_is_cut_short(layer_file, x, name):
    safetensors.numpy.save_file({"input": x}, "x.safetensors")
    for length in range(os.path.getsize(name) - 1, -1, -7):
        os.truncate(name, length)
        assert f"cannot read {name}" in complaint(layer_file, name)


def test_an_output_spares_the_sources_and_keeps_links_and_modes(layer_file, x):
    os.symlink("x.npy", "link.npy")
    assert "would replace the source x.npy" in complaint(layer_file, "x.npy", "-o", "link.npy")
    assert (numpy.load("x.npy") == x).all()
    numpy.save("z.npy", x)
    os.chmod("x.npy", 0o640)
    lazuli_run(layer_file, "z.npy", "-o", "link.npy")
    assert numpy.load("x.npy").shape == (5, 3) and os.stat("x.npy").st_mode & 0o777 == 0o640
    assert sorted(os.listdir()) == ["link.npy", "x.npy", "z.npy"]
