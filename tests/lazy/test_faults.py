"""What goes wrong around a step ends in a clear exception or in recovery."""

import copy
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from counters import count
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode


class Training:
    def __init__(self, device="lazy"):
        torch.manual_seed(0)
        self.model = nn.Sequential(nn.Linear(64, 256), nn.Tanh(), nn.Linear(256, 8)).to(device)
        self.optimizer = torch.optim.SGD(self.model.parameters(), 0.1, momentum=0.9, foreach=False)
        self.x = torch.randn(128, 64).to(device)

    def step(self, extra=lambda: 0):
        self.optimizer.zero_grad()
        (self.model(self.x).square().mean() + extra()).backward()
        self.optimizer.step()

    def assert_has_taken(self, steps):
        eager = Training("cpu")
        for _ in range(steps):
            eager.step()
        torch.testing.assert_close(
            copy.deepcopy(self.model).cpu().state_dict(), eager.model.state_dict()
        )


def test_an_allocation_that_cannot_be_met():
    training = Training()
    training.step()

    def vast():
        return (training.model[0].bias.sum() * torch.ones(1 << 48, device="lazy")).cumsum(0).sum()

    with pytest.raises(RuntimeError, match="out of memory"):
        training.step(vast)
    training.assert_has_taken(1)
    training.step()
    training.assert_has_taken(2)


class Interrupter(TorchDispatchMode):
    def __init__(self, op, nth):
        super().__init__()
        self.op, self.left = op, nth

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.left -= op == self.op
        if op == self.op and not self.left:
            signal.raise_signal(signal.SIGINT)
        return op(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    ("op", "nth", "steps"),
    [
        (torch.ops.aten.addmm.default, 2, 1),
        (torch.ops.aten.mm.default, 2, 1),
        (torch.ops.aten.add_.Tensor, 3, 2),
    ],
    ids=["forward", "backward", "optimizer"],
)
def test_ctrl_c_leaves_a_whole_number_of_steps(op, nth, steps):
    training, handler = Training(), signal.getsignal(signal.SIGINT)
    training.step()
    with pytest.raises(KeyboardInterrupt), Interrupter(op, nth):
        training.step()
    training.assert_has_taken(steps)
    training.step()
    training.assert_has_taken(steps + 1)
    assert signal.getsignal(signal.SIGINT) is handler


def test_ctrl_c_still_works_after_an_optimizer_has_failed():
    with pytest.raises(ZeroDivisionError):
        Training().optimizer.step(lambda: 1 / 0)
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


def test_a_fork_after_use(plan_for_threads):
    plan_for_threads(2)
    training = Training()
    training.step()
    pending = training.x.cos()

    def child():
        with torch.no_grad():
            found = (training.model(pending) @ torch.ones(8, 4096, device="lazy")).exp().cpu()
        os._exit(not found.isfinite().all())

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    process.kill()
    assert process.exitcode == 0
    training.step()
    training.assert_has_taken(2)


SMALL_STEP = """
import lazuli, torch
x = torch.rand(9, 70)
torch.testing.assert_close(x.to("lazy").exp().softmax(0).cpu(), x.exp().softmax(0))
"""


def run_python(script, **options):
    return subprocess.run(
        [sys.executable, "-B", "-c", script], capture_output=True, text=True, **options
    )


@pytest.mark.parametrize("is_killed", [False, True], ids=["full", "killed"])
def test_a_cache_write_that_stops_half_way(is_killed, tmp_path, monkeypatch):
    monkeypatch.setenv("LAZULI_CACHE_DIR", str(tmp_path / "kernels"))
    size = 0 if is_killed else 300
    limit = f"import resource, signal; resource.setrlimit({resource.RLIMIT_FSIZE}, [{size}] * 2);"
    dies = "signal.signal(signal.SIGXFSZ, signal.SIG_DFL)" * is_killed
    done = run_python(f"import lazuli\n{limit}{dies}{SMALL_STEP}")
    assert done.returncode == (-signal.SIGXFSZ if is_killed else 0), done.stderr
    assert len(list(tmp_path.glob("kernels/llvmcache-*"))) == is_killed
    assert run_python(SMALL_STEP).returncode == 0


def test_a_cache_folder_that_is_read_only(tmp_path, monkeypatch):
    tmp_path.chmod(0o500)
    monkeypatch.setenv("LAZULI_CACHE_DIR", str(tmp_path))
    # The superuser may write anyway, but not into another user's cache.
    if os.geteuid() == 0:
        os.chown(tmp_path, 1, 1)
    assert run_python(SMALL_STEP).returncode == 0
    assert not list(tmp_path.iterdir())


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def test_memory_is_flat_over_many_steps():
    training, marks = Training(), []
    for step in range(11_001):
        training.step()
        marks += [resident_megabytes()] * (step % 1000 == 0)
    assert marks[-1] - marks[1] < 4


def test_memory_is_flat_over_many_shapes():
    training, marks = Training(), []
    for rows in range(1300, 0, -1):
        training.x = torch.randn(rows + 100, 64).to("lazy")
        training.step()
        marks.append(resident_megabytes())
    assert marks[-1] - marks[299] < 4


def test_a_chain_of_a_million_ops_finishes():
    x = torch.zeros(2, device="lazy")
    for _ in range(1_000_000):
        x = x + 1
    assert count("CutAtLength") == 30
    assert x.tolist() == [1_000_000] * 2
