import subprocess
import sys

import device_uses
import pytest
import torch
from lazuli._compat.device_patches import PATCHES

NAMES = [patch.__name__ for patch in PATCHES]


@pytest.mark.parametrize("name", NAMES)
def test_a_patch_serves_its_use(name):
    if name == "_take_the_cpus_precision" and torch.__version__ < "2.13":
        assert not hasattr(torch.nn, "LinearCrossEntropyOptions")
    else:
        getattr(device_uses, name[1:])()


def test_each_patch_is_still_needed():
    done = subprocess.run([sys.executable, device_uses.__file__], capture_output=True, text=True)
    assert done.stdout.splitlines() == [f"tried {name}" for name in NAMES], done.stderr
