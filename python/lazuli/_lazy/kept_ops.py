"""Records the ops that a backend keeps, and that the lazy device would take apart or not know."""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch._subclasses import FakeTensorMode
from torch.fx import Graph
from torch.library import Library
from torch.utils._pytree import TreeSpec, tree_flatten, tree_map_only, tree_unflatten

from lazuli import _C
from lazuli._fx import decompositions, keeping, kept_gradients
from lazuli._fx.importer import Function
from lazuli._fx.nodes import objections, op_name

_libraries: list[Library] = []
_table: decompositions.Table = {}


class _Type(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype


def _key_of(leaf: Any) -> Any:
    if isinstance(leaf, Tensor):
        return _Type(tuple(leaf.shape), leaf.stride(), leaf.dtype)
    # The text tells 1 from 1.0, and 0.0 from -0.0.
    return torch.device("cpu") if isinstance(leaf, torch.device) else leaf, repr(leaf)


@functools.lru_cache(1024)
def _written(op: OpOverload, structure: TreeSpec, *keys: Any) -> tuple[str, Any]:
    """The call as a function of its tensors, and fake results."""
    graph, function, mode = Graph(), Function(), FakeTensorMode()

    def leaf_for(key: Any) -> Any:
        if not isinstance(key, _Type):
            return key[0]
        node = graph.placeholder("tensor")
        with mode:
            node.meta["val"] = torch.empty_strided(*key[:2], dtype=key.dtype, device="cpu")
        function.add_argument(node)
        return node

    call = graph.call_function(op, *tree_unflatten(map(leaf_for, keys), structure))
    args, kwargs = torch.fx.map_arg((call.args, call.kwargs), lambda node: node.meta["val"])
    with mode:
        examples = call.meta["val"] = op(*args, **kwargs)
    keeping.attach_definitions([call], [op], _table)
    for culprit, reason in objections(call):
        raise NotImplementedError(f"Lazuli cannot keep {op.name()}: {op_name(culprit)}: {reason}")
    function.add_node(call)
    results = [call] if isinstance(examples, Tensor) else []
    for number, example in enumerate(() if results else examples):
        results.append(graph.call_function(operator.getitem, (call, number)))
        results[-1].meta["val"] = example
        function.add_node(results[-1])
    return function.finish(results), examples


def _record(op: OpOverload, apart: Callable[..., Any] | None, *args: Any, **kwargs: Any) -> Any:
    leaves, structure = tree_flatten((args, kwargs))
    tensors = list(filter(torch.is_tensor, leaves))
    places = [x.device for x in tensors if x.dim() or not x.is_cpu] or [kwargs["device"]]
    if len(set(places)) > 1:
        raise RuntimeError(
            f"{op.name()}: expected all tensors to be on the same device, but found "
            + " and ".join(map(str, dict.fromkeys(places)))
        )
    try:
        text, examples = _written(op, structure, *map(_key_of, leaves))
        name, placed = op._schema.name, [x.to(places[0]) for x in tensors]
        results = iter(_C.record_text(name, text, placed, torch.device(places[0])))
    except (_C.Refusal, NotImplementedError):
        if not apart:
            raise
        _C.count("KeptOpTakenApart")
        return apart(*args, **kwargs)

    def laid_out(example: Tensor) -> Tensor:
        result = next(results)
        if example.is_contiguous():
            return result
        return result.new_empty_strided(example.shape, example.stride()).copy_(result)

    return tree_map_only(Tensor, laid_out, examples)


def install() -> None:
    """Puts kernels for the selected ops in the place of the earlier ones."""
    while _libraries:
        _libraries.pop()._destroy()
    _written.cache_clear()
    _table.clear()
    _table.update(decompositions.table() if keeping.selected else {})
    for op in keeping.selected:
        if not keeping.is_taken_apart(op, _table):
            continue
        is_implicit = decompositions.is_implicit(op)
        apart = _table.get(op) or (keeping.parts_of(op) if is_implicit else None)
        kernel = functools.partial(_record, op, apart)
        if is_implicit and apart:
            kernel = functools.partial(kept_gradients.call, kernel, apart)
        _libraries.append(Library(op.namespace, "IMPL"))
        decompositions.implement_lazily(_libraries[-1], op, kernel)


decompositions.on_change.append(install)
