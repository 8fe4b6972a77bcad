"""Sets up the lazy device."""

import os
import site
import sysconfig
from pathlib import Path

import torch
import torch._lazy

from lazuli import _C, _backends, _optimizers, _patches, _torch_lazy


def mark_step() -> None:
    """Ends the step: compiles what was traced, unless it is known, and runs it."""
    torch._lazy.mark_step()


def install() -> None:
    framework = [Path(file).parent for file in (torch.__file__, __file__)]
    installed = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    _backends.set_backend("cpu")
    _C.install(*([f"{folder}{os.sep}" for folder in kind] for kind in (framework, installed)))
    torch._register_device_module("lazy", _torch_lazy)
    _patches.install()
    _optimizers.install()
