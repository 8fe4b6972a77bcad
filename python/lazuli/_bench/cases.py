"""A model with its inputs, and how to get one from a user's file."""

import os
import runpy
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from . import quantizing

#: The variable that tells the workers where PyTorch's own tensors are.
PEERS_DEVICE = "LAZULI_BENCH_DEVICE"
#: The one that tells them to convert each model and its inputs.
BFLOAT16 = "LAZULI_BENCH_BFLOAT16"

#: It takes CPU tensors, and gives finished ones.
Step = Callable[[tuple[Any, ...], dict[str, Any]], list[Tensor]]


def in_bfloat16() -> bool:
    return bool(os.environ.get(BFLOAT16))


def peers_device() -> str:
    return os.environ.get(PEERS_DEVICE, "cpu")


@dataclass
class Case:
    model: nn.Module
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)

    def convert(self, dtype: torch.dtype) -> None:
        self.model.to(dtype)
        self.args, self.kwargs = tree_map_only(
            Tensor, lambda x: x.to(dtype) if x.is_floating_point() else x, (self.args, self.kwargs)
        )


def tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def loss_of(output: Any) -> Tensor:
    if isinstance(output, Mapping) and "loss" in output:
        output = output["loss"]
    parts = [y.square().mean() if y.dim() else y for y in tensors_in(output) if y.requires_grad]
    if not parts:
        raise ValueError("no output of the model has a gradient, so it cannot be trained")
    return sum(parts[1:], parts[0])


def from_file(path: Path, mode: str) -> Case:
    sys.path.insert(0, str(path.parent))
    names = runpy.run_path(str(path))
    if "get_module" in names:
        found = names["get_module"]()
    elif hasattr(names.get("Model"), "get_module"):
        found = names["Model"](
            test="train" if mode == "train" else "eval", device="cpu"
        ).get_module()
    else:
        raise ValueError(f"{path} has neither a function get_module nor a class Model with one")
    match found:
        case (nn.Module() as model, Mapping() as inputs):
            return Case(model, (), dict(inputs))
        case (nn.Module() as model, tuple() | list() as inputs):
            return Case(model, tuple(inputs))
        case (nn.Module() as model, Tensor() as tensor):
            return Case(model, (tensor,))
    raise ValueError(f"get_module of {path} must return an nn.Module and its inputs")


def prompt_in(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return args[0] if args else kwargs.get("input_ids")


def _can_generate(case: Case) -> bool:
    prompt = prompt_in(case.args, case.kwargs)
    is_one = isinstance(prompt, Tensor) and prompt.dim() == 2 and len(prompt) == 1
    return is_one and hasattr(case.model, "generate")


def load(name: str, mode: str) -> Case:
    """The same weights and inputs in every process."""
    from .suite import BUILT_IN

    torch.manual_seed(0)
    case = BUILT_IN[name](mode == "train") if name in BUILT_IN else from_file(Path(name), mode)
    case.model.train(mode == "train")
    if mode == "generate" and not _can_generate(case):
        raise ValueError("to generate, give a Hugging Face model and the ids of one prompt")
    if in_bfloat16():
        case.convert(torch.bfloat16)
    if scheme := quantizing.chosen_scheme():
        case.model = quantizing.quantized(case.model, scheme, case.args, case.kwargs)
    return case
