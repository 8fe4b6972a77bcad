"""Notices a call whose arguments share memory otherwise than those that its graph was traced with.

AOTAutograd puts a graph's writes at its end. That is right only while no written argument overlaps
another, or they overlap as they did then, and nothing guards that. PyTorch runs any other call.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor
from torch._C._dynamo.guards import compute_overlapping_tensors
from torch.fx import GraphModule

from lazuli import _C
from lazuli._dynamo.partition import whole_fallback
from lazuli._fx.nodes import storage_of


class _UnforeseenError(Exception):
    pass


def _placement(arguments: Sequence[Any], chosen: Sequence[int]) -> list[tuple[int, int]]:
    """For each of the chosen, the first of them that has its storage, and its offset in that."""
    firsts: dict[int | None, int] = {}
    return [
        (firsts.setdefault(storage_of(arguments[i]), i), arguments[i].storage_offset())
        for i in chosen
    ]


def _are_interleaved(first: Tensor, second: Tensor) -> bool:
    """Such as two columns of a matrix, which have no element in common."""
    is_comparable = first.dtype == second.dtype and storage_of(first) == storage_of(second)
    return is_comparable and not compute_overlapping_tensors([first, second], symbolic=False)


class Guard:
    """For one of Dynamo's graphs."""

    def __init__(self, module: GraphModule, examples: Sequence[Any]) -> None:
        self._module, self._count = module, len(examples)
        storages = [storage_of(example) for example in examples]
        users = Counter(storages)
        self._sharing = [i for i, each in enumerate(storages) if each and users[each] > 1]
        self._placement = _placement(examples, self._sharing)
        self._writes = self._merges = False

    def around_forward(
        self, run: Callable[[list[Any]], Any], count: int, written: Sequence[int]
    ) -> Callable[[list[Any]], Any]:
        """`run` takes `count` arguments, among which one base stands for the aliases it knows."""
        if not written:
            return run
        self._writes, self._merges = True, count != self._count

        def guarded(arguments: list[Any]) -> Any:
            for first, second in _C.overlaps(arguments, written):
                if not _are_interleaved(arguments[first], arguments[second]):
                    raise _UnforeseenError
            return run(arguments)

        return guarded

    def around_call(self, compiled: Callable[..., Any]) -> Callable[..., Any]:
        if not self._writes:
            return compiled

        def guarded(*arguments: Any) -> Any:
            if not self._merges or _placement(arguments, self._sharing) == self._placement:
                try:
                    return compiled(*arguments)
                except _UnforeseenError:
                    pass
            return self._on_pytorch(arguments)

        return guarded

    def _on_pytorch(self, arguments: Sequence[Any]) -> Any:
        first = next(node for node in self._module.graph.nodes if node.op.startswith("call"))
        reason = "they share memory in a way that was not traced, and one is written"
        return whole_fallback(self._module, "overlapping arguments", reason, first)(*arguments)
