"""What commonly changes between calls, in a form that is quick to check before each replay."""

import dis
import functools
import inspect
import operator
import types
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from lazuli import _C
from lazuli._python_state import PLAIN, REGISTRIES, is_users

_HOOKS = "_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks"
_version_of = operator.attrgetter("_version")
_contents_of = operator.attrgetter("cell_contents")


@functools.lru_cache(256)
def _names_loaded(code: types.CodeType, opname: str) -> frozenset[str]:
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    own = (each.argval for each in dis.get_instructions(code) if each.opname == opname)
    return frozenset(own).union(*(_names_loaded(each, opname) for each in inner))


def _is_filled(cell: types.CellType) -> bool:
    return cell != types.CellType()  # an empty cell equals only another


def _are_same(now: Iterable[Any], before: list[Any]) -> bool:
    return all(
        a is b or (isinstance(a, PLAIN) and type(a) is type(b) and repr(a) == repr(b))
        for a, b in zip(now, before, strict=True)
    )


class _Entries:
    """What some dictionaries hold for some keys."""

    def __init__(self) -> None:
        self._dictionaries: list[dict[Any, Any]] = []
        self._keys: list[Any] = []
        self._values: list[Any] = []

    def watch(self, dictionary: dict[Any, Any], keys: Iterable[Any]) -> None:
        for key in filter(dictionary.__contains__, keys):
            self._dictionaries.append(dictionary)
            self._keys.append(key)
            self._values.append(dictionary[key])

    def are_unchanged(self) -> bool:
        return _C.hold_same_objects(self._dictionaries, self._keys, self._values) or _are_same(
            map(dict.get, self._dictionaries, self._keys), self._values
        )


def _optimizers_tensors(objects: Iterable[Any]) -> Iterator[Any]:
    for optimizer in objects:
        if isinstance(optimizer, Optimizer):
            for entries in *optimizer.param_groups, *optimizer.state.values():
                yield from entries.values() if isinstance(entries, dict) else ()


class Guards:
    """Made before a call, from all the `objects` that it can reach."""

    def __init__(self, function: Any, objects: Collection[Any]) -> None:
        self._entries, self._flags = _Entries(), _Entries()
        self._containers: list[Any] = []
        self._cells: list[types.CellType] = []
        modules = [each for each in objects if isinstance(each, nn.Module)]
        for module in modules:
            self._watch_module(module)
        for each in objects:
            if isinstance(each, types.FunctionType) and is_users(each.__code__.co_filename):
                self._watch_function(each)
        if inspect.ismethod(function) and hasattr(function.__self__, "__dict__"):
            code = getattr(inspect.unwrap(function.__func__), "__code__", None)
            names = _names_loaded(code, "LOAD_ATTR") if code else frozenset()
            self._entries.watch(vars(function.__self__), names - {"training"})

        # An optimizer's numbers are read anew for each replay.
        exempt = set(map(id, _optimizers_tensors(objects)))
        self._host_tensors = [
            x
            for x in objects
            if isinstance(x, Tensor) and x.is_cpu and not x.is_inference() and id(x) not in exempt
        ]
        self._contents = list(map(_contents_of, self._cells))
        self._lengths = list(map(len, self._containers))
        self._versions = list(map(_version_of, self._host_tensors))

    def has_same_flags(self) -> bool:
        """Training and evaluation take turns, so each keeps its recording."""
        return self._flags.are_unchanged()

    def hold(self) -> bool:
        return (
            _C.have_lengths(self._containers, self._lengths)
            and list(map(_version_of, self._host_tensors)) == self._versions
            and self._entries.are_unchanged()
            and all(map(_is_filled, self._cells))
            and _are_same(map(_contents_of, self._cells), self._contents)
        )

    def _watch_module(self, module: nn.Module) -> None:
        attributes = vars(module)
        settings = (
            name
            for name, value in attributes.items()
            if isinstance(value, Tensor) or (isinstance(value, PLAIN) and name[0] != "_")
        )
        self._entries.watch(attributes, (name for name in settings if name != "training"))
        self._flags.watch(attributes, ["training"])
        for name in REGISTRIES:
            if isinstance(members := attributes.get(name), dict) and members:
                self._entries.watch(members, members)
                self._containers.append(members)
        self._containers += [attributes[name] for name in _HOOKS if name in attributes]

    def _watch_function(self, function: types.FunctionType) -> None:
        self._cells += filter(_is_filled, function.__closure__ or ())
        self._entries.watch(function.__globals__, _names_loaded(function.__code__, "LOAD_GLOBAL"))
