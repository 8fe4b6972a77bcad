"""What a module takes and gives, as its user sees it."""

from collections.abc import Iterable
from typing import NamedTuple

import torch

from lazuli import _C


class TensorSpec(NamedTuple):
    """A dynamic size is a string: its name, a formula in such names, or ``"?"``."""

    name: str
    dtype: torch.dtype
    shape: tuple[int | str, ...]


class Signature(NamedTuple):
    inputs: list[TensorSpec]
    results: list[TensorSpec]


def _specs(ports: Iterable[_C.Port], stem: str) -> list[TensorSpec]:
    specs = []
    for number, port in enumerate(ports):
        names = dict(enumerate(port.dim_names))
        shape = (names.get(dim) or "?" if size < 0 else size for dim, size in enumerate(port.shape))
        specs.append(
            TensorSpec(port.name or f"{stem}{number}", getattr(torch, port.dtype), (*shape,))
        )
    return specs


def signature_of(inputs: Iterable[_C.Port], results: Iterable[_C.Port]) -> Signature:
    return Signature(
        _specs(inputs, "arg"), _specs((port for port in results if port.updates < 0), "result")
    )
