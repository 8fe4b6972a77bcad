"""Lazuli, a PyTorch compiler built on MLIR. Importing it makes the device ``"lazy"`` work."""

from lazuli._compat import extension as _extension  # noqa: F401

# isort: split
from lazuli._backends import load_backend, register_backend, set_backend
from lazuli._capture.captured import capture
from lazuli._export.lowering import export
from lazuli._fx.decompositions import register_decomposition
from lazuli._lazy.device import install as _install
from lazuli._lazy.device import mark_step
from lazuli._lazy.distributed import average_gradients
from lazuli._modules.building import build
from lazuli._modules.bundle import Bundle, bundle
from lazuli._modules.module import Module, last_graph, load
from lazuli._observe.profiling import Profile, profile
from lazuli._observe.reporting import Report, report

__all__ = [
    "Bundle",
    "Module",
    "Profile",
    "Report",
    "average_gradients",
    "build",
    "bundle",
    "capture",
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

_install()
