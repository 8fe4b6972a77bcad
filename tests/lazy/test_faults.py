"""What goes wrong around a step ends in a clear exception or in recovery."""

import multiprocessing
import os
import resource
import signal
import subprocess
import sys

import pytest
import torch
from counters import count
from small_training import Training
from torch.utils._python_dispatch import TorchDispatchMode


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


@pytest.fixture
def keyboard():
    """A process that was started in the background ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(
    ("op", "nth", "steps"),
    [
        (torch.ops.aten.addmm.default, 2, 1),
        (torch.ops.aten.mm.default, 2, 1),
        (torch.ops.aten.add_.Tensor, 3, 2),
    ],
    ids=["forward", "backward", "optimizer"],
)
def test_ctrl_c_leaves_a_whole_number_of_steps(keyboard, op, nth, steps):
    training, handler = Training(), signal.getsignal(signal.SIGINT)
    training.step()
    with pytest.raises(KeyboardInterrupt), Interrupter(op, nth):
        training.step()
    training.assert_has_taken(steps)
    training.step()
    training.assert_has_taken(steps + 1)
    assert signal.getsignal(signal.SIGINT) is handler


def test_ctrl_c_still_works_after_an_optimizer_has_failed(keyboard):
    with pytest.raises(ZeroDivisionError):
        Training().optimizer.step(lambda: 1 / 0)
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


def test_a_fork_after_use(plan_for_threads):
    plan_for_threads(2)
    training = Training()
    training.step()
    pending, large = training.x.cos(), torch.rand(512, 512)

    def on_all_threads():
        return (large.to("lazy") @ large.to("lazy")).sin().cpu()

    expected = on_all_threads()

    def child():
        with torch.no_grad():
            found = (training.model(pending) @ torch.ones(8, 4096, device="lazy")).exp().cpu()
        os._exit(not (found.isfinite().all() and torch.equal(on_all_threads(), expected)))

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


def test_a_chain_of_a_million_ops_finishes():
    x = torch.zeros(2, device="lazy")
    for _ in range(1_000_000):
        x = x + 1
    assert count("CutAtLength") == 30
    assert x.tolist() == [1_000_000] * 2
