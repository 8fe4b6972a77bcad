"""The PJRT backend, on XLA's plug-in for the CPU or on the one that `--backend` names."""

import copy
import os
import subprocess
import sys

import lazuli
import pytest
import torch
import torch._lazy.metrics
import torch.nn.functional as F
from backend_choice import using
from counters import count
from lazuli import _backends, _plugins
from torch import nn


@pytest.fixture(autouse=True)
def backend(request):
    name = request.config.getoption("backend") or "xla_cpu"
    with using(name):
        yield name


@pytest.fixture
def shared_device():
    return _backends.shared_device_type()


def python(code, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    command = [sys.executable, "-c", f"import torch, lazuli\n{code}"]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)


def trainer(model, device):
    optimizer = torch.optim.AdamW(model.to(device).parameters(), 0.01)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)

    def step(ids, labels):
        optimizer.zero_grad()
        F.cross_entropy(model(ids.to(device)), labels.to(device)).backward()
        optimizer.step()
        schedule.step()

    return step


def test_a_large_weight_that_is_updated_in_place_is_read_anew():
    x, weight = torch.ones(64, 768, device="lazy"), torch.zeros(768, 3072, device="lazy")
    for step in range(4):
        lazuli.mark_step()
        total = (x @ weight).max()
        weight += 1 + total * 0
        lazuli.mark_step()
        assert total.item() == 768 * step


def classifier():
    return nn.Sequential(nn.Embedding(500, 64), nn.Flatten(), nn.LayerNorm(192), nn.Linear(192, 4))


def weights_of(model):
    return [weight.detach().to("cpu", copy=True) for weight in model.parameters()]


def test_training_keeps_its_state_on_the_device_and_stops_compiling():
    model, batch = classifier(), (torch.randint(500, (8, 3)), torch.randint(4, (8,)))
    reference = copy.deepcopy(model)
    steps = trainer(model, "lazy"), trainer(reference, "cpu")
    for number in range(6):
        if number == 3:
            torch._lazy.metrics.reset()
        for step in steps:
            step(*batch)
    assert count("UncachedCompile") == 0
    assert 0 < count("BytesToDevice") < 3000 and count("BytesFromDevice") < 300
    torch.testing.assert_close(weights_of(model), weights_of(reference), rtol=1e-4, atol=1e-4)


def test_a_bad_index_raises_and_leaves_the_weights():
    model, labels = classifier(), torch.tensor([1])
    step = trainer(model, "lazy")
    for _ in range(3):
        step(torch.tensor([[1, 2, 3]]), labels)
    before = weights_of(model)
    with pytest.raises(IndexError, match="500"):
        step(torch.tensor([[1, 500, 3]]), labels)
    torch.testing.assert_close(weights_of(model), before, rtol=0, atol=0)
    step(torch.tensor([[1, 2, 3]]), labels)
    assert not torch.equal(weights_of(model)[0], before[0])


@pytest.mark.parametrize("by_index", [False, True])
def test_a_cache_is_donated_and_written_where_it_lies(by_index, monkeypatch, capfd):
    monkeypatch.setenv("LAZULI_DUMP", "stablehlo")
    cache, row = torch.randn(2, 3, 40, 8), torch.randn(2, 3, 1, 8)
    placed = cache.to("lazy")
    for each, device in (cache, "cpu"), (placed, "lazy"):
        if by_index:
            each.index_copy_(2, torch.tensor([7]).to(device), row.to(device))
        else:
            each[:, :, 7:8] = row.to(device)
    assert torch.equal(placed.cpu(), cache)
    text = capfd.readouterr().err
    assert "tf.aliasing_output" in text and ("scatter" if by_index else "update_slice") in text
    assert "transpose" not in text and "stablehlo.pad" not in text


def test_a_part_is_read_alone_and_a_buffer_may_be_read_as_another_type():
    x = torch.randn(100, 100)
    y = x.to("lazy") * 2
    assert torch.equal(y[50, :4].cpu(), x[50, :4] * 2) and count("BytesFromDevice") == 16
    assert torch.equal((y.view(torch.int16) + 1).cpu(), (x * 2).view(torch.int16) + 1)
    assert torch.equal((y + y.view(torch.int32)).cpu(), x * 2 + (x * 2).view(torch.int32))


def test_a_part_of_a_result_that_waits_for_another_run():
    x = torch.eye(1000).to("lazy")
    for _ in range(3):
        slow = x @ x @ x
        lazuli.mark_step()
        later = slow + 1
        assert later[0, :2].tolist() == [2, 1]


def test_tensors_follow_from_another_backend_and_to_every_device():
    with using("cpu"):
        x = torch.arange(6.0, device="lazy") + 1
    for ordinal in range(torch.lazy.device_count()):
        x = x.to(f"lazy:{ordinal}") * 2
        assert x.device.index == ordinal
    with using("cpu"):
        expected = (torch.arange(6.0) + 1) * 2 ** (ordinal + 1)
        assert torch.equal(x.cpu(), expected)


def test_float32_stays_float32_unless_pytorch_is_told_otherwise():
    x = torch.randn(64, 512)
    exact, placed = x.double() @ x.double().T, x.to("lazy")
    assert ((placed @ placed.T).cpu() - exact).norm() < 1e-6 * exact.norm()
    compiles = count("PluginCompile")
    torch.set_float32_matmul_precision("high")
    try:
        assert ((placed @ placed.T).cpu() - exact).norm() < 1e-2 * exact.norm()
    finally:
        torch.set_float32_matmul_precision("highest")
    assert count("PluginCompile") == compiles + 1


REWRITTEN_BY_XLA = {
    "reciprocal": lambda x: (x[1].ceil().double() * 49 / 49).long(),
    "mean": lambda x: x.new_ones(49, dtype=torch.float64).mul(x[1].ceil()).mean().long(),
    "products": lambda x: x * 1e25 * 1e25,
    "sums": lambda x: (x + 12582912.0) - 12582912.0,
    "quotients": lambda x: (x / x) / x,
    "logarithm": lambda x: x.exp().log(),
    "exponentials": lambda x: (x.exp() * (-x).exp(), x.exp() / (x + 1).exp()),
    "root": lambda x: (x * x).sqrt(),
}


@pytest.mark.parametrize("name", REWRITTEN_BY_XLA)
def test_floats_are_not_taken_for_real_numbers(name):
    x, program = torch.tensor([0, 0.3, 2.7, 1e-30, 200, -200, 1e30]), REWRITTEN_BY_XLA[name]
    torch.testing.assert_close(
        program(x.to("lazy")), program(x), equal_nan=True, check_device=False
    )


def test_a_small_graph_is_kept_for_many_lengths():
    for _ in range(2):
        for length in range(2, 40):
            torch.ones(length).to("lazy").neg().cpu()
    assert count("UncachedCompile") == 38


def test_autocast():
    layer, x = nn.Linear(32, 8), torch.randn(4, 32)
    with torch.autocast("cpu", torch.bfloat16):
        expected = layer(x)
    with torch.autocast("lazy", torch.bfloat16):
        torch.testing.assert_close(layer.to("lazy")(x.to("lazy")).cpu(), expected)


def test_running_out_of_memory_raises_and_leaves_the_weights():
    weight = torch.ones(3).to("lazy")
    with pytest.raises(RuntimeError, match="out of memory"):
        huge = torch.arange(2**42, device="lazy") * weight[0]
        weight += huge[5]
        lazuli.mark_step()
    del huge
    assert (weight + 1).tolist() == [2, 2, 2]
    assert count("CautiousRuns") == 1


def test_torch_compile_shares_pytorchs_memory(shared_device):
    def program(x, counts, scale):
        counts += 1
        return x @ x.T * scale, x[1:].sin(), counts.cpu() + 1

    compiled, scale = torch.compile(program, backend="lazuli"), torch.tensor(2.0)
    # The second starts where no plug-in can read.
    for x in torch.randn(2, 9, 7, device=shared_device):
        counts, twin = torch.zeros(2, 3, device=shared_device)
        torch.testing.assert_close(compiled(x, counts, scale), program(x, twin, scale))
        assert torch.equal(counts, twin)
    assert count("BytesToDevice") <= 8 and count("BytesFromDevice") == 0


def test_torch_compile_trains(shared_device):
    layer = nn.TransformerEncoderLayer(16, 2, 32, 0.0, batch_first=True).to(shared_device)
    x, gradients = torch.randn(2, 5, 16, device=shared_device), []
    for model in layer, torch.compile(layer, backend="lazuli"):
        gradients.append(torch.autograd.grad(model(x).sin().sum(), list(layer.parameters())))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


def test_the_report_says_what_to_pad():
    for length in range(3, 9):
        torch.ones(length).to("lazy").tanh().cpu()
    assert "Pad these" in lazuli.report() and "aten::tanh at" in lazuli.report()
    assert "5 new sizes, from 4 to 8" in lazuli.report()


def test_the_variable_selects_it_and_a_second_process_compiles_nothing(backend, tmp_path):
    code = """
print(torch.ones(2).to("lazy").exp().sum().item() > 5)
print(torch._lazy.metrics.counter_value("PluginCompile"))
torch.ones(900, 900).to("lazy").matrix_power(8), lazuli.mark_step()  # it ends during a run
"""
    variables = {"LAZULI_BACKEND": f" {backend.upper()}\n", "LAZULI_CACHE_DIR": tmp_path / "cache"}
    runs = [python(code, **variables) for _ in range(2)]
    assert [(run.returncode, run.stdout.split()) for run in runs] == [
        (0, ["True", "1"]),
        (0, ["True", "None"]),
    ]


def test_a_child_of_a_fork_is_refused_and_does_not_hang(backend):
    code = """
x = torch.ones(2).to("lazy")
try:
    list(torch.utils.data.DataLoader(x, 2, num_workers=1, multiprocessing_context="fork"))
except RuntimeError as error:
    print("after a fork" in str(error))
print((x + 2).tolist())
"""
    done = python(code, LAZULI_BACKEND=backend)
    assert done.stdout == "True\n[3.0, 3.0]\n"


def test_a_plugin_by_its_path(backend, monkeypatch):
    library = _plugins.installed()[backend]
    lazuli.load_backend("by_path", library)
    monkeypatch.setenv("PJRT_NAMES_AND_LIBRARY_PATHS", f"from_jaxs_variable:{library}")
    for name in "by_path", "from_jaxs_variable":
        with using(name):
            assert (torch.ones(2).to("lazy") * 3).tolist() == [3, 3]
    assert count("BytesFromDevice") == 16


def test_what_is_missing_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(_backends, "_added", dict(_backends._added))
    _backends._added.pop("cuda", None)
    with monkeypatch.context() as patch, pytest.raises(ValueError, match=r"torch-lazuli\[cuda\]"):
        patch.setattr(_plugins, "installed", dict)
        lazuli.set_backend("cuda")
    monkeypatch.setenv("PJRT_NAMES_AND_LIBRARY_PATHS", f"cuda:{tmp_path}/none.so")
    with pytest.raises(RuntimeError, match=r"none\.so.*nvidia-smi"):
        lazuli.set_backend("cuda")
    assert "LAZULI_BACKEND: unknown backend 'tpv'" in python("", LAZULI_BACKEND="tpv").stderr
