"""What needs a process of its own: signals, thread counts, and the programs of tests/native/."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ENDLESS = """
import os, signal, threading, lazuli, torch, torch._lazy.metrics
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
torch.set_num_threads(1)
def power(a):
    y = a
    for _ in range(300):
        y = y @ a
    return y
def interrupt():
    while not torch._lazy.metrics.counter_value("PlannedLibraryCalls"):
        os.sched_yield()
    os.kill(os.getpid(), signal.SIGINT)
def is_stopped(run):
    torch._lazy.metrics.reset()
    threading.Thread(target=interrupt).start()
    with lazuli.profile() as profile:
        try:
            run()
        except KeyboardInterrupt:
            pass
    return sum(kernel.calls for kernel in profile.kernels) < 200
a = torch.eye(1500)
assert is_stopped(lambda: power(a.to("lazy")).cpu())
assert is_stopped(lambda: torch.compile(power, backend="lazuli")(a))
"""

ONE_WORKER = """
import os, concurrent.futures, lazuli, torch
torch.set_num_threads(1)
x = torch.randn(1024, 1024)
def threads_started(run):
    before = len(os.listdir("/proc/self/task"))
    run()
    return len(os.listdir("/proc/self/task")) - before
module, compiled = lazuli.export(torch.nn.GELU(), (x,)), torch.compile(torch.sin, backend="lazuli")
for run in lambda: x.to("lazy").sin().cpu(), lambda: module(x), lambda: compiled(x):
    run()
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        assert pool.submit(threads_started, run).result() == 0
"""


def test_ctrl_c_stops_a_run_between_kernels():
    assert subprocess.run([sys.executable, "-c", ENDLESS], timeout=300).returncode == 0


def test_every_thread_obeys_the_thread_count():
    variables = os.environ | {"OMP_NUM_THREADS": "4"}
    assert subprocess.run([sys.executable, "-c", ONE_WORKER], env=variables).returncode == 0


@pytest.mark.parametrize("name", ["threaded_runtime", "threaded_cache"])
def test_native(name):
    assert subprocess.run([Path(__file__).parents[2] / "build" / name], timeout=300).returncode == 0
