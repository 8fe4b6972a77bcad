"""What the lazy device needs of torchao. It is imported when the first of torchao's ops arrives."""

import functools
from collections.abc import Callable

import torch
import torchao
from torch import Tensor

from lazuli._compat.device_patches import wrap

#: Those whose ops the definitions in ``src/ops/aten/quantize.cpp`` are tested against.
_KNOWN_RELEASES = ("0.18.",)


def _int_mm(original: Callable[[Tensor, Tensor], Tensor], left: Tensor, right: Tensor) -> Tensor:
    """torchao prints its operand to see whether that is fake, which would cut the graph."""
    return torch._int_mm(left, right) if left.device.type == "lazy" else original(left, right)


@functools.cache
def install() -> bool:
    """Gives whether this release is known."""
    if not torchao.__version__.startswith(_KNOWN_RELEASES):
        return False
    from torchao.kernel import intmm

    wrap(intmm, "safe_int_mm", _int_mm)
    return True
