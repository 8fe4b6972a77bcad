"""What a module takes and gives, as its user sees it."""

from collections.abc import Iterable
from typing import NamedTuple

import torch

from lazuli import _C
from lazuli._modules.calling import seen_as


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
        names, (dtype, sizes) = dict(enumerate(port.dim_names)), seen_as(port)
        shape = (names.get(dim) or "?" if size < 0 else size for dim, size in enumerate(sizes))
        specs.append(TensorSpec(port.name or f"{stem}{number}", dtype, (*shape,)))
    return specs


def signature_of(inputs: Iterable[_C.Port], results: Iterable[_C.Port]) -> Signature:
    return Signature(
        _specs(inputs, "arg"), _specs((port for port in results if port.updates < 0), "result")
    )
