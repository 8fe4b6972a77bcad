"""Lazuli, a PyTorch compiler built on MLIR. Importing it makes the device ``"lazy"`` work."""

from lazuli import _torch_version  # noqa: F401

# isort: split
from lazuli import _device
from lazuli._backends import load_backend, register_backend, set_backend
from lazuli._decompositions import register_decomposition
from lazuli._device import mark_step
from lazuli._distributed import average_gradients
from lazuli._export import export
from lazuli._module import Module, last_graph, load
from lazuli._profile import Profile, profile
from lazuli._report import Report, report

__all__ = [
    "Module",
    "Profile",
    "Report",
    "average_gradients",
    "export",
    "last_graph",
    "load",
    "load_backend",
    "mark_step",
    "profile",
    "register_backend",
    "register_decomposition",
    "report",
    "set_backend",
]

_device.install()
