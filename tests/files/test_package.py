"""`lazuli_runtime`."""

import copy
import gc
import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import lazuli
import lazuli_runtime
import numpy
import pytest
import torch
from built_files import Built
from numpy.testing import assert_allclose


def test_it_needs_only_numpy(layer_file):
    script = f"""
import sys, lazuli_runtime, numpy
assert lazuli_runtime.load({str(layer_file)!r})(numpy.ones((1, 6), "f")).shape == (1, 3)
assert not {{"torch", "lazuli"}} & sys.modules.keys()
assert not any(name in open("/proc/self/maps").read() for name in ("liblazuli.so", "dnnl"))
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_arrays_in_any_layout(layer, layer_file, x):
    model = lazuli_runtime.load(layer_file)
    assert model.signature.inputs == [("input", "float32", ("batch", 6), False)]
    unaligned = numpy.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)
    for given in x, x.copy("F"), x.astype(">f4"), x.repeat(2, 0)[::2], unaligned, x.tolist():
        assert_allclose(model(given), layer(torch.from_numpy(x)), rtol=1e-5)
    assert model(input=x[:0]).shape == (0, 3)


def test_results_outlive_the_model_and_later_runs(layer_file, x):
    model = lazuli_runtime.load(layer_file)
    first = model(x)[1:]
    kept = first.copy()
    model(-x)
    del model
    gc.collect()
    assert (first == kept).all()


def test_errors_name_the_input_and_change_nothing(tally_file):
    model = lazuli_runtime.load(tally_file)
    ids, ones = numpy.arange(3), numpy.ones(3, "f")
    for inputs, kind, complaint in [
        ((ids, ones.astype("d")), ValueError, r"scale should be float32 of shape \[count\], not f"),
        ((ids[None], ones), ValueError, r"ids should be .*, not int64 of shape \[1, 3\]"),
        ((ids, ones[:2]), ValueError, r"scale.shape\[0\] is 2, but should equal ids.shape\[0\]"),
        (([0] * 101, [1] * 101), ValueError, r"ids.shape\[0\] < 101, but ids.shape\[0\] is 101"),
        ((ids + 9, ones), IndexError, "embedding.* 1[01]"),
        (([0.5], [1]), ValueError, "ids should be int64"),
        ((ids, None), TypeError, "scale should be an array of float32, not NoneType"),
        ((ids,), TypeError, r"add takes \(ids, scale\), but got no scale"),
    ]:
        with pytest.raises(kind, match=complaint):
            model["add"](*inputs)
    assert not model["read"]().any()
    with pytest.raises(TypeError, match=r"choose one with \['add'\] or \['read'\]"):
        model(ids, ones)
    with pytest.raises(FileNotFoundError, match=r"cannot load none\.lazuli"):
        lazuli_runtime.load("none.lazuli")


def test_each_session_has_its_own_state(tally, tally_file):
    model = lazuli_runtime.load(tally_file)

    def add_up(number):
        session = model.session(threads=2)
        for _ in range(200):
            session["add"]([number], [1])
        return session["read"]()

    with ThreadPoolExecutor(8) as pool:
        assert_allclose(list(pool.map(add_up, range(8))), 200 * tally.table.weight[:8], rtol=1e-4)
    model.set_state("total", [1, 2, 3, 4])
    assert model["read"]().tolist() == model.get_state("total").tolist() == [1, 2, 3, 4]
    model.reset()
    assert not model["read"]().any()


def test_an_input_that_is_updated():
    model = Built(lazuli.export(lambda a, b: a.add_(b).sum(), (torch.ones(4), torch.ones(4)))).model
    a, b = numpy.ones((2, 4), "f")
    assert model(a, b) == 8 and (a == 2).all()
    with pytest.raises(ValueError, match="a and b share memory"):
        model(a, a)
    with pytest.raises(ValueError, match="updates a, which must be a writable, contiguous array"):
        model(a[::-1], b)


def test_float32_stands_for_bfloat16():
    model = Built(lazuli.export(lambda x: x * 3, (torch.ones(2).bfloat16(),))).model
    assert model(numpy.float32([1.5, -2])).tolist() == [4.5, -6]
    with pytest.raises(ValueError, match="x should be bfloat16, and holds numbers that would need"):
        model(numpy.float32([1.001, 2]))


def test_and_for_one_that_is_updated():
    model = Built(lazuli.export(lambda x: x.mul_(3).sum(), (torch.ones(2).bfloat16(),))).model
    assert model(x := numpy.float32([1.5, -2])) == -1.5 and x.tolist() == [4.5, -6]


def test_a_model_lists_its_functions_and_cannot_be_copied(tally_file):
    model = lazuli_runtime.load(tally_file)
    assert list(model) == ["add", "read"] and "add" in model
    with pytest.raises(TypeError, match=r"call its session\(\)"):
        copy.copy(model)


def test_random_ops_draw_anew_and_obey_a_seed():
    model = Built(lazuli.export(lambda: torch.rand(8))).model
    assert len({tuple(each()) for each in (model, model, model.session(), model.session())}) == 4
    draws = [(model.seed(seed), model().tolist())[1] for seed in (1, 1, 2)]
    assert draws[0] == draws[1] != draws[2]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_run_a_model_whose_threads_have_started():
    x = numpy.ones(1 << 20, "f")
    model = Built(lazuli.export(torch.neg, (torch.from_numpy(x),)), threads=2).model
    model(x)
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(int(-model(x)[-1])))
    child.start()
    child.join(60)
    assert child.exitcode == 1
