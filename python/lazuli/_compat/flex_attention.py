"""`flex_attention` as the plain ops of eager's own kernel, with the user's functions traced in."""

from collections.abc import Callable
from typing import Any

import torch
from torch._higher_order_ops.flex_attention import flex_attention, sdpa_dense
from torch._ops import HigherOrderOperator
from torch.overrides import TorchFunctionMode


class _NumbersAsOps(TorchFunctionMode):
    """An exported program cannot gain a constant tensor while its ops are taken apart."""

    def __torch_function__(
        self, function: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is torch.tensor and isinstance(args[0], float):
            function, args = torch.full, ((), *args)
        return function(*args, **kwargs or {})


class _Dense(HigherOrderOperator):
    """An exported program may hand functions only to a higher-order op, so this is one."""

    def __init__(self) -> None:
        super().__init__("lazuli_flex_attention")  # type: ignore[no-untyped-call]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with _NumbersAsOps():
            return sdpa_dense(*args, **kwargs)


SUBSTITUTES: dict[Any, Callable[..., Any]] = {flex_attention: _Dense()}
