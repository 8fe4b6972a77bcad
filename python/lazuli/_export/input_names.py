"""The user's names for the inputs and results of an export. PyTorch's own are in lower case."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from torch.export import ExportedProgram
from torch.utils._pytree import KeyEntry, tree_flatten_with_path, tree_unflatten


def _part(key: KeyEntry) -> str:
    return str(next(getattr(key, field) for field in ("key", "name", "idx") if hasattr(key, field)))


def _leaf_names(positional: Sequence[str], args: Any, kwargs: Any) -> list[str]:
    """A part of a nested input is called `batch_mask` for ``batch["mask"]``."""
    names: list[str] = []
    for (_, first, *rest), _ in tree_flatten_with_path((tuple(args), kwargs))[0]:
        root = positional[first.idx] if hasattr(first, "idx") else _part(first)
        name = "_".join([root, *map(_part, rest)])
        while name in names:
            name += "_"
        names.append(name)
    return names


def of_call(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> list[str]:
    """One for each leaf of the arguments."""
    signature = inspect.signature(function)
    positional = []
    for name, value in signature.bind_partial(*args).arguments.items():
        is_variadic = signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL
        positional += [f"{name}_{i}" for i in range(len(value))] if is_variadic else [name]
    return _leaf_names(positional, args, kwargs)


def of_program(program: ExportedProgram) -> list[str]:
    structure, call = program.call_spec.in_spec, program.module_call_graph[0].signature
    args, kwargs = tree_unflatten(range(structure.num_leaves), structure)
    known = call.forward_arg_names if call else None
    return _leaf_names(known or [f"args_{i}" for i in range(len(args))], args, kwargs)


def of_results(output: Any) -> list[tuple[str, Any]]:
    """Each leaf with its path, or with no name if that has only numbers."""
    named = []
    for path, leaf in tree_flatten_with_path(output)[0]:
        has_word = not all(hasattr(key, "idx") for key in path)
        named.append(("_".join(map(_part, path)) * has_word, leaf))
    return named


def of_program_results(program: ExportedProgram) -> list[str]:
    structure = program.call_spec.out_spec
    return [name for name, _ in of_results(tree_unflatten(range(structure.num_leaves), structure))]
