import importlib.metadata
import re
import shlex
import subprocess
import sys
from pathlib import Path

import lazuli
import pytest
import torch
from lazuli._compat.releases import SUPPORTED, release_of
from running import command


@pytest.mark.parametrize("version", ["2.12.0", "2.12.1+cu130", "2.12.1+cpu", "2.12.0.post100"])
def test_patches_and_builds_share_an_extension(version):
    assert release_of(version) == "2.12"


@pytest.mark.parametrize("version", ["2.12.0a0+git1234", "2.12.0.dev20260301+cpu", "2.12.0rc1"])
def test_a_prerelease_needs_its_own(version):
    assert release_of(version) == version


@pytest.mark.parametrize("start", ["import lazuli", "from _lazuli_launcher import main; main()"])
def test_an_unknown_release_is_told_what_is_supported_and_how_to_build(start):
    script = f"import torch; torch.__version__ = '2.99.1+cpu'; {start}"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    message = done.stderr.splitlines()[-1]
    assert done.returncode == 1 and "PyTorch 2.99.1+cpu" in message
    assert ", ".join(SUPPORTED) in message
    assert f"make install PYTHON={shlex.quote(sys.executable)}" in message
    assert ("Traceback" in done.stderr) == (start == "import lazuli")


def test_neither_the_package_nor_the_demo_asks_for_a_certain_pytorch():
    needs = [each for each in importlib.metadata.requires("torch-lazuli") if "bench" not in each]
    assert [each for each in needs if "torch" in each] == ["torch"]


def test_the_version_has_what_a_bug_report_needs(capsys):
    assert command("--version") == 0
    shown = capsys.readouterr().out
    assert torch.__version__ in shown and "LAZULI_STRICT=1" in shown
    for pattern in r"MLIR \d+\.\d+", r"oneDNN \d", r"OpenMP +lib.?omp", r"Python +3\.", "avx":
        assert re.search(pattern, shown)


def test_the_product_does_not_mock():
    files = list(Path(lazuli.__file__).parent.rglob("*.py"))
    assert files and not [file for file in files if "unittest" in file.read_text()]
