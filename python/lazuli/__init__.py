"""Lazuli, a PyTorch compiler built on MLIR. Importing it makes the device ``"lazy"`` work."""

from lazuli import _decompositions, _device
from lazuli._decompositions import register_decomposition
from lazuli._device import mark_step
from lazuli._export import export
from lazuli._module import Module, last_graph, load
from lazuli._report import Report, report

__all__ = [
    "Module",
    "Report",
    "export",
    "last_graph",
    "load",
    "mark_step",
    "register_decomposition",
    "report",
]

_device.install()
_decompositions.install()
