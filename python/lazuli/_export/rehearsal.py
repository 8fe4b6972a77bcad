"""An export is one call. This runs a model twice, to see that the next call would be the same."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from lazuli._compat.differences import calling_control_flow
from lazuli._export.layouts import counting_writes
from lazuli._python_state import Snapshot


def _storages(tree: Any) -> set[StorageWeakRef]:
    tensors = (x for x in tree_leaves(tree) if torch.is_tensor(x) and x.layout == torch.strided)
    return {StorageWeakRef(tensor.untyped_storage()) for tensor in tensors}


def _gives_data_to_python(op: OpOverload, args: Any) -> bool:
    if op is torch.ops.aten.index.Tensor:
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    return bool({torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output} & set(op.tags))


class Journal(TorchDispatchMode):
    """Notes what ops do to storages, and what each held before it was first written."""

    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._before: dict[torch.UntypedStorage, Any] = {}
        self.made: set[StorageWeakRef] = set()
        self.read: set[StorageWeakRef] = set()
        self.written: set[StorageWeakRef] = set()
        # Those that depend on the inputs or on chance.
        self.varying: set[StorageWeakRef] = set()
        # Whether a size or a number that depends on the data has gone to Python.
        self.has_read_data = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # A branch or a loop has no schema, and writes to no argument.
        is_op = isinstance(func, OpOverload)
        parameters = func._schema.arguments if is_op else []
        given = dict(zip((each.name for each in parameters), args, strict=False)) | (kwargs or {})
        # Batch norm's schemas do not say that they update its statistics.
        names = [
            each.name for each in parameters if each.is_write or each.name.startswith("running_")
        ]
        targets = [
            x for x in tree_leaves([given.get(name) for name in names]) if torch.is_tensor(x)
        ]
        for tensor in targets:
            self.remember(tensor)
        if not is_op:
            args = [self._watching(each) if callable(each) else each for each in args]
        result = func(*args, **(kwargs or {}))
        read, changed = _storages((args, kwargs)), _storages(targets)
        new = _storages(result) - (set() if func is torch.ops.aten.lift_fresh.default else read)
        self.has_read_data |= is_op and _gives_data_to_python(func, args)
        self.read |= read
        self.written |= changed
        self.made |= new
        if read & self.varying or (is_op and torch.Tag.nondeterministic_seeded in func.tags):
            self.varying |= new | changed
        return result

    def _watching(self, body: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            with self:
                return body(*arguments)

        return run

    def remember(self, tensor: Tensor, zeros: bool = False) -> None:
        if (storage := tensor.untyped_storage()) not in self._before:
            self._before[storage] = storage.clone().fill_(0) if zeros else storage.clone()

    def undo(self) -> None:
        for storage, before in self._before.items():
            if storage.nbytes() == before.nbytes():
                storage.copy_(before)


@dataclass
class _Call:
    state: Snapshot
    made: set[StorageWeakRef]
    read: set[StorageWeakRef]
    written: set[StorageWeakRef]
    # The results, and the new values of the tensors that the model had, by their paths.
    effects: dict[str, Any]


def _refuse(reason: str) -> NoReturn:
    raise NotImplementedError(
        f"Lazuli cannot export a model whose calls differ: {reason}. An export repeats one call, "
        "so keep what changes in a buffer that is updated in place, or make it an input."
    )


def _are_close(first: Any, second: Any) -> bool:
    try:
        torch.testing.assert_close(first, second, rtol=1e-3, atol=1e-5, equal_nan=True)
    except (AssertionError, TypeError):
        return False
    return True


def copies(inputs: Iterable[Tensor]) -> list[Tensor]:
    with counting_writes():
        return [x.detach().clone().requires_grad_(x.requires_grad) for x in inputs]


def _with_dynamo(call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with torch.compiler.set_stance("default"):
        return call(*args, **kwargs)


def rehearse(
    step: Callable[..., Sequence[Any]],
    inputs: Sequence[Tensor],
    look: Callable[[], Snapshot],
    journal: Journal,
    after_call: Callable[[], Collection[Tensor]],
) -> None:
    """Raises unless a second call does what the first did. The tensors' values are put back.

    `after_call` gives the tensors that a call may make for the next, such as an optimizer's state.
    """
    start, calls = look(), []
    held = {path: x for path, x in start.values.items() if isinstance(x, Tensor)}
    for _ in range(2):
        given = copies(inputs)
        journal.made, journal.read, journal.written = set(), set(), set()
        journal.varying |= _storages(given)
        # The journal would not see compiled code. But only Dynamo gives a branch its gradient.
        with (
            torch.compiler.set_stance("force_eager"),
            calling_control_flow(_with_dynamo),
            torch.random.fork_rng(devices=[]),
            journal,
        ):
            effects = {f"result {i}": x for i, x in enumerate(step(*given))}
        effects |= {path: x for path, x in held.items() if _storages(x) & journal.written}
        effects = {
            name: x.detach().clone() if torch.is_tensor(x) else x for name, x in effects.items()
        }
        handed_on = _storages(list(after_call()))
        calls.append(
            _Call(look(), journal.made - handed_on, journal.read, journal.written, effects)
        )
        journal.undo()
    _compare(calls[0], calls[1], journal.varying)


def _compare(first: _Call, second: _Call, varying: set[StorageWeakRef]) -> None:
    """A tensor that the first call left may be a cache, if it is constant, or go unread."""
    changed = set(first.state.differences(second.state))
    carried = first.made & second.read
    for path in first.state.values | second.state.values:
        old, new = first.state.values.get(path), second.state.values.get(path)
        is_tensor = isinstance(old, Tensor) and isinstance(new, Tensor)
        if is_tensor and (storages := _storages(old) & carried):
            if path in changed or storages & (varying | second.written):
                _refuse(f"{path} hands a tensor on to the next call")
        elif (
            path in changed and not is_tensor and path.removesuffix(".data") not in changed - {path}
        ):
            _refuse(f"{path} changes from call to call")
    for name in first.effects | second.effects:
        if not _are_close(first.effects.get(name), second.effects.get(name)):
            _refuse(f"the second gives {name} another value than the first")
