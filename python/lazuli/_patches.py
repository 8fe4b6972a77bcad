"""Every change that Lazuli makes to PyTorch's Python. None affects tensors on other devices."""

import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only


def _prefer_foreach() -> None:
    """Optimizers and gradient clipping then trace in a few calls instead of thousands."""
    name = "_get_foreach_kernels_supported_devices"
    for module in map(
        importlib.import_module, ("torch.utils._foreach_utils", "torch.optim.optimizer")
    ):
        original = getattr(module, name)
        setattr(module, name, lambda original=original: [*original(), "lazy"])


def _on_storages(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def storage(tensor: Tensor) -> Tensor:
        return torch._to_functional_tensor(torch.ops.lazuli._ltc_tensor(tensor))

    return lambda tensors: function(tree_map_only(Tensor, storage, tensors))


def _adapt_ltc_functions() -> None:
    """These expect LTC's own tensors, which here are the storages, and would crash on ours."""
    ltc = torch._C._lazy
    for name in ("tensor_id", "tensors_text", "tensors_dot", "tensors_backend", "graph_hash"):
        setattr(ltc, f"_get_{name}", _on_storages(getattr(ltc, f"_get_{name}")))
    ltc._sync_multi = lambda *args, **kwargs: ltc._mark_step("", [], wait=True)


def install() -> None:
    _prefer_foreach()
    _adapt_ltc_functions()
