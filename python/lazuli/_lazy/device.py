"""Sets up the lazy device."""

import torch
import torch._lazy

from lazuli import _C, _backends
from lazuli._compat import device_patches, eager_variant
from lazuli._folders import FRAMEWORK, INSTALLED
from lazuli._lazy import device_module, optimizers


def mark_step() -> None:
    """Ends the step: compiles what was traced, unless it is known, and runs it."""
    torch._lazy.mark_step()


def install() -> None:
    _backends.set_backend("cpu")
    _C.install(list(FRAMEWORK), list(INSTALLED))
    _C.set_eager_variant(eager_variant.fuses_resizing(), eager_variant.wraps_bounds())
    torch._register_device_module("lazy", device_module)
    device_patches.install()
    optimizers.install()
    _backends.choose_from_environment()
