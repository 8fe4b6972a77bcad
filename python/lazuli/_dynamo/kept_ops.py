"""Leaves the ops that the backend keeps whole while AOTAutograd traces."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch._export.utils import _get_decomp_for_cia
from torch._ops import OpOverload
from torch.fx import GraphModule

from lazuli._compat import tracing_patches
from lazuli._fx import decompositions, keeping, kept_gradients


def _below_autograd(op: OpOverload, *args: Any, **kwargs: Any) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return op(*args, **kwargs)


class KeptOps:
    """Those of the backend that is selected now."""

    def __init__(self) -> None:
        self.ops, self._definitions = keeping.selected, decompositions.table()
        self.decompositions = {op: f for op, f in self._definitions.items() if op not in self.ops}

    def _kernel(self, op: OpOverload) -> Callable[..., Any]:
        apart = self._definitions.get(op) or _get_decomp_for_cia(op)
        return functools.partial(kept_gradients.call, functools.partial(_below_autograd, op), apart)

    def staying_whole(self) -> AbstractContextManager[None]:
        implicit = filter(decompositions.is_implicit, self.ops)
        return tracing_patches.keeping_whole({op: self._kernel(op) for op in implicit})

    def defining(self, compiler: Callable[..., Any]) -> Callable[..., Any]:
        """`compiler`, but with the definitions in each graph."""

        def compile(module: GraphModule, examples: Any) -> Any:
            keeping.attach_definitions(keeping.calls_in(module), self.ops, self._definitions)
            return compiler(module, examples)

        return compile
