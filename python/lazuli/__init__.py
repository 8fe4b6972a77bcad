"""Lazuli, a PyTorch compiler built on MLIR. Importing it makes the device ``"lazy"`` work."""

from lazuli import _device
from lazuli._device import mark_step
from lazuli._module import Module, last_graph
from lazuli._report import Report, report

__all__ = ["Module", "Report", "last_graph", "mark_step", "report"]

_device.install()
