"""Runs .lazuli files on NumPy's arrays, with no PyTorch and no compiler."""

from lazuli_runtime._model import Model, load
from lazuli_runtime._session import Function, Session
from lazuli_runtime._signature import Signature, TensorSpec

__all__ = ["Function", "Model", "Session", "Signature", "TensorSpec", "load"]
