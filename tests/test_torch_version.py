import importlib.metadata
import subprocess
import sys

from lazuli._compat.version import BUILT_FOR


def test_another_pytorch_is_refused_with_both_versions():
    script = "import torch; torch.__version__ = '2.12.1+cpu'; import lazuli"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert f"ImportError: this Lazuli is built for PyTorch {BUILT_FOR}" in done.stderr
    assert "PyTorch 2.12.1+cpu is installed" in done.stderr


def test_the_package_asks_for_that_pytorch():
    assert f"torch=={BUILT_FOR}" in importlib.metadata.requires("torch-lazuli")
