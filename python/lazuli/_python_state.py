"""The Python values that a model can reach: its attributes, closures and globals, and theirs."""

import collections
import contextlib
import functools
import gc
import itertools
import operator
import random
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy
import torch
from torch import Tensor, nn

from lazuli._folders import FRAMEWORK, INSTALLED
from lazuli._fx.nodes import DTYPES

PLAIN = bool, int, float, complex, str, bytes, type(None), numpy.generic, torch.dtype
_STATEFUL_IN_PYTORCH = "torch.nn", "torch.optim", "torch.amp", "torch.ao"
REGISTRIES = "_modules", "_parameters", "_buffers"
_MISSING = object()
_MOST_COPIED = 16 << 20

Children = Iterable[tuple[str, Any]]


def is_users(file: str | None) -> bool:
    return bool(file) and not str(file).startswith(FRAMEWORK + INSTALLED + ("<frozen",))


def _is_users_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return kind.__module__ == "__main__" or is_users(getattr(module, "__file__", None))


def is_worth_entering(value: object) -> bool:
    """Not a logger, a lock or a graph."""
    module = type(value).__module__
    package = module.partition(".")[0]
    if isinstance(value, nn.Module | types.SimpleNamespace) or module == "argparse":
        return True
    if package == "torch":
        return module.startswith(_STATEFUL_IN_PYTORCH)
    return package not in sys.stdlib_module_names and package not in ("numpy", "sympy", "lazuli")


def _names_in(code: types.CodeType) -> list[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, types.CodeType))
    return [*code.co_names, *(name for each in inner for name in _names_in(each))]


def _position(iterator: Iterator[Any], depth: int = 8) -> list[Any]:
    """With those of the iterators that it draws from, as a `map` or a generator does."""
    frame = getattr(iterator, "gi_frame", None)
    plain = [x for x in frame.f_locals.values() if isinstance(x, PLAIN)] if frame else []
    is_cycle = type(iterator) is itertools.cycle
    parts = iterator.__reduce__()[1] if is_cycle else gc.get_referents(iterator)
    sources = [x for part in parts for x in (part if type(part) is tuple else [part])]
    return [
        repr(iterator) if type(iterator) is itertools.count else None,
        operator.length_hint(iterator),
        frame and frame.f_lasti,
        plain,
        [_position(x, depth - 1) for x in sources if depth and isinstance(x, Iterator)],
    ]


def _refill(container: Any, contents: Any) -> None:
    container.clear()
    (container.update if isinstance(container, dict | set) else container.extend)(contents)


class Snapshot:
    """`values` has each value by its path, such as ``self.optimizer.param_groups[0]['lr']``.

    `objects` has those that are not plain, by their ids.

    ``torch.export`` itself follows a buffer that is assigned, so those are left out while it
    `is_tracing`. With `copies`, `restore` also puts back the elements of plain tensors.
    """

    def __init__(
        self, roots: Mapping[str, Any], is_tracing: bool = False, copies: bool = False
    ) -> None:
        self.values: dict[str, Any] = {}
        self.objects: dict[int, Any] = {}
        self._restorers: list[Callable[[], object]] = []
        self._is_tracing, self._copies = is_tracing, copies
        generators = {"random": random.random.__self__, "numpy.random": numpy.random.mtrand._rand}  # type: ignore[attr-defined]
        waiting = collections.deque([*roots.items(), *generators.items()])
        with torch._C.DisableTorchFunction():
            while waiting:
                path, value = waiting.popleft()
                self.values[path] = value if isinstance(value, (*PLAIN, Tensor)) else type(value)
                if not isinstance(value, PLAIN) and id(value) not in self.objects:
                    self.objects[id(value)] = value
                    waiting.extend(self._children(path, value))

    def restore(self) -> None:
        with torch._C.DisableTorchFunction():
            for restore in self._restorers:
                restore()

    def differences(self, later: "Snapshot") -> list[str]:
        def is_same(a: Any, b: Any) -> bool:
            return a is b or (isinstance(a, PLAIN) and type(a) is type(b) and (a == b or a != a))

        return [
            path
            for path in self.values | later.values
            if not is_same(self.values.get(path, _MISSING), later.values.get(path, _MISSING))
        ]

    def _keep(self, read: Callable[[], Iterable[Any]], write: Callable[[], object]) -> None:
        """`write` is called only if `read` then gives other objects."""
        before = list(read())

        def restore() -> None:
            now = list(read())
            if len(now) != len(before) or any(map(operator.is_not, now, before)):
                write()

        self._restorers.append(restore)

    def _keep_container(self, container: Any) -> Any:
        copy = dict(container) if isinstance(container, dict) else list(container)
        self._keep(
            lambda: [*container, *(container.values() if isinstance(container, dict) else ())],
            lambda: _refill(container, copy),
        )
        return copy

    def _keep_entry(self, space: dict[str, Any], name: str) -> None:
        self._keep(
            lambda: [space.get(name)], functools.partial(space.__setitem__, name, space[name])
        )

    def _keep_attributes(self, path: str, owner: Any, names: Iterable[str]) -> Iterator[Any]:
        def read(name: str) -> Any:
            if isinstance(owner, type | types.ModuleType):
                return vars(owner).get(name, _MISSING)
            with contextlib.suppress(AttributeError, ValueError):
                return getattr(owner, name)
            return _MISSING

        for name in names:
            if (value := read(name)) is not _MISSING:
                self._keep(lambda n=name: [read(n)], functools.partial(setattr, owner, name, value))  # type: ignore[misc]
                yield f"{path}.{name}", value

    def _children(self, path: str, value: Any) -> Children:
        if isinstance(value, Tensor):
            return self._of_tensor(path, value)
        if isinstance(value, dict):
            items = enumerate(self._keep_container(value).items())
            return [(f"{path}[{k if isinstance(k, PLAIN) else i!r}]", x) for i, (k, x) in items]
        if isinstance(value, list | collections.deque | set | tuple):
            parts = value if isinstance(value, tuple) else self._keep_container(value)
            return [(f"{path}[{i}]", part) for i, part in enumerate(parts)]
        if isinstance(value, types.FunctionType):
            return list(self._of_function(path, value))
        if isinstance(value, types.MethodType):
            return [(path + ".__self__", value.__self__), (path + ".__func__", value.__func__)]
        if isinstance(value, functools.partial):
            return [
                (f"{path}.{name}", getattr(value, name)) for name in ("func", "args", "keywords")
            ]
        if isinstance(value, type):
            kinds = filter(_is_users_class, value.__mro__)
            return [
                x
                for k in kinds
                for x in self._keep_attributes(k.__name__, k, vars(k).keys() - {"__dict__"})
            ]
        if type(value).__module__.startswith("lazuli.") and hasattr(value, "__wrapped__"):
            return [(path + ".__wrapped__", value.__wrapped__)]  # what it captures
        if (state := self._opaque_state(value)) is not None:
            return [(f"the state of {path}", state)]
        return list(self._of_object(path, value)) if is_worth_entering(value) else []

    def _of_tensor(self, path: str, tensor: Tensor) -> Children:
        if type(tensor) not in (Tensor, nn.Parameter) or tensor.layout != torch.strided:
            return []

        def memory() -> str:
            return str((tensor.untyped_storage()._cdata, tensor.storage_offset(), tensor.shape))

        # Any op on it would be traced.
        if self._is_tracing:
            return [(f"{path}.data", memory())]
        before, data, was_leaf = memory(), tensor.data, tensor.is_leaf
        # Tracing writes for real to a tensor that is not a module's buffer, before it refuses.
        is_copied = (
            self._copies
            and type(tensor) is Tensor
            and data.dtype in DTYPES
            and data.is_cpu
            and data.nbytes <= _MOST_COPIED
        )
        values = data.clone() if is_copied else None

        def restore() -> None:
            if was_leaf and not tensor.is_leaf:
                tensor.detach_()
            if memory() != before:
                tensor.data = data
            if values is not None and not torch.allclose(data, values, 0, 0, equal_nan=True):
                data.copy_(values)

        self._restorers.append(restore)
        if was_leaf:
            list(self._keep_attributes(path, tensor, ["grad", "requires_grad"]))
        return [(f"{path}.data", before)]

    def _of_function(self, path: str, function: types.FunctionType) -> Iterator[tuple[str, Any]]:
        code = function.__code__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            for _, value in self._keep_attributes(path, cell, ["cell_contents"]):
                yield (name if name not in self.values else f"{path}.{name}"), value
        if not is_users(code.co_filename):
            return
        yield f"{path}.__defaults__", function.__defaults__
        yield from self._keep_attributes(path, function, list(vars(function)))
        names, space = list(dict.fromkeys(_names_in(code))), function.__globals__
        for name in filter(space.__contains__, names):
            value = space[name]
            self._keep_entry(space, name)
            yield f"{space.get('__name__')}.{name}", value
            if isinstance(value, types.ModuleType) and is_users(vars(value).get("__file__")):
                yield from self._keep_attributes(value.__name__, value, names)

    def _of_object(self, path: str, value: Any) -> Iterator[tuple[str, Any]]:
        yield f"type({path})", type(value)
        slots = (
            n
            for k in type(value).__mro__
            for n, d in vars(k).items()
            if isinstance(d, types.MemberDescriptorType)
        )
        yield from self._keep_attributes(path, value, slots)
        if not isinstance(attributes := getattr(value, "__dict__", None), dict):
            return
        for name, attribute in self._keep_container(attributes).items():
            if not isinstance(value, nn.Module) or name not in REGISTRIES:
                yield f"{path}.{name}", attribute
                continue
            members = self._keep_container(attribute) if isinstance(attribute, dict) else {}
            if name != "_buffers" or not self._is_tracing:
                yield from ((f"{path}.{key}", member) for key, member in members.items())

    def _opaque_state(self, value: Any) -> str | bytes | None:
        """For what changes without an assignment."""
        if isinstance(value, numpy.ndarray) and value.flags.writeable and value.dtype != object:
            copy = value.copy()
            self._restorers.append(lambda: numpy.copyto(value, copy, where=value != copy))
            return copy.tobytes()
        if isinstance(value, numpy.random.Generator):
            state: Any = value.bit_generator.state
            self._restorers.append(lambda: setattr(value.bit_generator, "state", state))
            return repr(state)
        if type(value) in (random.Random, numpy.random.RandomState):
            is_pythons = isinstance(value, random.Random)
            state = value.getstate() if is_pythons else value.get_state()
            self._restorers.append(
                lambda: (value.setstate if is_pythons else value.set_state)(state)
            )
            return repr(state)
        if isinstance(value, Iterator) and not is_worth_entering(value):
            # An iterator can be watched, but not put back.
            return repr(_position(value))
        return None
