"""Sets up the lazy device."""

import torch
import torch._lazy

from lazuli import _C, _backends, _optimizers, _patches, _torch_lazy
from lazuli._folders import FRAMEWORK, INSTALLED


def mark_step() -> None:
    """Ends the step: compiles what was traced, unless it is known, and runs it."""
    torch._lazy.mark_step()


def install() -> None:
    _backends.set_backend("cpu")
    _C.install(list(FRAMEWORK), list(INSTALLED))
    torch._register_device_module("lazy", _torch_lazy)
    _patches.install()
    _optimizers.install()
