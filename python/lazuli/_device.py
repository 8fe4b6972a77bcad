"""Sets up the lazy device."""

import os
from pathlib import Path

import torch
import torch._lazy

from lazuli import _C, _optimizers, _patches


def mark_step() -> None:
    """Ends the step: compiles what was traced, unless it is known, and runs it."""
    torch._lazy.mark_step()


def install() -> None:
    _C.install([f"{Path(file).parent}{os.sep}" for file in (torch.__file__, __file__)])
    _patches.install()
    _optimizers.install()
