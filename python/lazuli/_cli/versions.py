"""``lazuli --version``."""

import importlib.metadata
import os
import platform
import re
from pathlib import Path

import torch

from lazuli import _C
from lazuli._compat.extension import FOLDERS


def _found_in(file: str, pattern: str) -> str:
    return ", ".join(sorted(set(re.findall(pattern, Path(file).read_text(errors="replace")))))


def describe() -> str:
    built_from = Path(_C.__file__).parents[1].joinpath("built_from.txt").read_text()
    processor = _found_in("/proc/cpuinfo", r"model name\s*: (.*)")
    prefixes = "LAZULI_", "OMP_", "ONEDNN_"
    settings = sorted(f"{key}={x}" for key, x in os.environ.items() if key.startswith(prefixes))
    lines = {
        "Lazuli": f"{importlib.metadata.version('torch-lazuli')} ({built_from})",
        "Built for": f"PyTorch {', '.join(FOLDERS)}",
        "PyTorch": f"{torch.__version__} ({'CUDA' if torch.version.cuda else 'CPU'} build)",
        "OpenMP": _found_in("/proc/self/maps", r"/(lib[gi]?omp[^/\n]*)\n"),
        "Python": platform.python_version(),
        "System": platform.platform(),
        "Processor": f"{processor}, {_C.instruction_set()}, {torch.get_num_threads()} threads",
        "Settings": " ".join(settings) or "none",
    }
    return "\n".join(f"{label:<10} {text}" for label, text in lines.items())
