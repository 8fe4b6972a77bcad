"""How often `lazuli bench compare` raises an alarm: for one build, and for a slowed copy of it."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

RUNS, SLOWDOWN = 10, 0.1
SUBSET = "resnet18 --modes eval --engines lazy"

# Makes every step of the worker that it is loaded into longer by a share of its own time.
SLOWER = f"""
import sys, time, types
sys.modules["_harness"] = types.ModuleType("_harness")
sys.modules["_harness"].__path__ = [sys.orig_argv[-2]]
from _harness._bench import engines

def slowed(make):
    def engine(case):
        step = make(case)
        def slow_step(*inputs):
            begin = time.perf_counter()
            outputs = step(*inputs)
            end = begin + {1 + SLOWDOWN} * (time.perf_counter() - begin)
            while time.perf_counter() < end:
                pass
            return outputs
        return slow_step
    return engine

engines.ENGINES["eval"] = {{name: slowed(make) for name, make in engines.ENGINES["eval"].items()}}
"""


def alarms(new: Path, folder: Path) -> int:
    lazuli = Path(sys.executable).with_name("lazuli")
    command = [lazuli, "bench", "compare", sys.executable, new, *SUBSET.split(), "-o", folder]
    return sum(subprocess.run(command).returncode == 1 for _ in range(RUNS))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, slow = Path(name), Path(name, "python")
        (folder / "sitecustomize.py").write_text(SLOWER)
        python = shlex.join(["env", f"PYTHONPATH={folder}", sys.executable])
        slow.write_text(f'#!/bin/sh\nexec {python} "$@"\n')
        os.chmod(slow, 0o700)
        same, slower = (alarms(new, folder) for new in (Path(sys.executable), slow))
    print(f"Alarms in {RUNS} runs: {same} for the same build, {slower} for {SLOWDOWN:.0%} slower")


if __name__ == "__main__":
    main()
