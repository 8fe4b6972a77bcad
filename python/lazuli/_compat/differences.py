"""One name for what PyTorch's releases call differently."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.fx.experimental import symbolic_shapes

from lazuli._compat.patching import intercepted, replaced, shared

_GUESS_FOR_DATA_SIZES = 8192


def likely_size(size: int | torch.SymInt) -> int:
    """That of the example, or a guess. It adds no guard. 2.11 calls this `size_hint`."""
    names = vars(symbolic_shapes)
    return int((names.get("optimization_hint") or names["size_hint"])(size, _GUESS_FOR_DATA_SIZES))


def calling_control_flow(handler: Callable[..., Any]) -> AbstractContextManager[Any]:
    """`handler` gets the calls in which `torch.cond` and its kin start Dynamo, where they do so."""
    owner, name = torch._higher_order_ops.utils, "_hop_compile_and_call"
    return intercepted(owner, name, handler) if hasattr(owner, name) else nullcontext()


def as_if_compiling() -> AbstractContextManager[Any]:
    """Only then do optimizers on a CPU keep their counts in tensors. Up to 2.12 this is a flag."""
    if session := vars(torch.compiler).get("_compile_session_context"):
        context: AbstractContextManager[Any] = session()
        return context
    return shared(as_if_compiling, lambda: replaced(torch.compiler, "_is_compiling_flag", True))
