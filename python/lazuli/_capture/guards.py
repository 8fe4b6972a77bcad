"""What commonly changes between calls, in a form that is quick to check before each replay."""

import dis
import functools
import inspect
import operator
import types
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import torch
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


def _words_in(code: types.CodeType) -> Iterator[str]:
    """What it may use as an attribute's name or as a key."""
    yield from code.co_names + code.co_freevars
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _words_in(constant)
        elif isinstance(constant, str):
            yield constant


def _words_of_call(function: Any, reachable: list[types.FunctionType]) -> set[str]:
    """In the functions that it may call. A trainer's other methods count its steps, for one."""
    words = {getattr(function, "__name__", ""), "forward", "__call__", "<lambda>"}
    waiting = reachable
    while called := [each for each in waiting if each.__name__ in words]:
        waiting = [each for each in waiting if each not in called]
        words.update(*(_words_in(each.__code__) for each in called))
    return words


def _count_hooks(tensor: Tensor) -> int:
    return len(tensor._backward_hooks or ()) + len(tensor._post_accumulate_grad_hooks or ())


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

    def values(self) -> list[Any]:
        return self._values

    def are_unchanged(self) -> bool:
        return _C.hold_same_objects(self._dictionaries, self._keys, self._values) or _are_same(
            map(dict.get, self._dictionaries, self._keys), self._values
        )


def _optimizers_entries(objects: Iterable[Any]) -> Iterator[Any]:
    """Its dictionaries, and their values."""
    for optimizer in objects:
        if isinstance(optimizer, Optimizer):
            yield optimizer
            for entries in *optimizer.param_groups, *optimizer.state.values():
                yield from (entries, *entries.values()) if isinstance(entries, dict) else ()


class Guards:
    """Made before a call, from all the `objects` that it can reach."""

    def __init__(self, function: Any, objects: Collection[Any]) -> None:
        self._entries, self._flags = _Entries(), _Entries()
        self._containers: list[Any] = []
        self._cells: list[types.CellType] = []
        modules = [each for each in objects if isinstance(each, nn.Module)]
        for module in modules:
            self._watch_module(module)
        functions = [
            each
            for each in objects
            if isinstance(each, types.FunctionType) and is_users(each.__code__.co_filename)
        ]
        for each in functions:
            self._watch_function(each)
        words = _words_of_call(function, functions)
        if inspect.ismethod(function) and hasattr(function.__self__, "__dict__"):
            code = getattr(inspect.unwrap(function.__func__), "__code__", None)
            names = _names_loaded(code, "LOAD_ATTR") if code else frozenset()
            self._entries.watch(vars(function.__self__), names - {"training"})

        # An optimizer's numbers are read anew for each replay.
        exempt = set(map(id, _optimizers_entries(objects)))
        self._settings = [
            (each, name)
            for each in objects
            if isinstance(each, type)
            for name in words
            if isinstance(inspect.getattr_static(each, name, each), PLAIN)
        ]
        for each in objects:
            if id(each) not in exempt and not isinstance(each, type | Tensor):
                self._watch_named(each, words - {"training"})
        self._lists = [
            each
            for each in (*self._entries.values(), *map(_contents_of, self._cells))
            if type(each) is list and all(isinstance(element, PLAIN) for element in each)
        ]
        self._learned = [
            x
            for x in objects
            if isinstance(x, Tensor) and x.requires_grad and torch.is_grad_enabled()
        ]
        self._host_tensors = [
            x
            for x in objects
            if isinstance(x, Tensor) and x.is_cpu and not x.is_inference() and id(x) not in exempt
        ]
        self._contents = self._current_contents()
        self._containers += self._lists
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
            and _are_same(self._current_contents(), self._contents)
        )

    def _current_contents(self) -> list[Any]:
        return [
            *map(_contents_of, self._cells),
            *(getattr(kind, name, None) for kind, name in self._settings),
            *(element for each in self._lists for element in each),
            *map(_count_hooks, self._learned),
        ]

    def _watch_named(self, holder: Any, words: set[str]) -> None:
        """Its settings that the code names, as in ``args.weight`` or ``config["weight"]``."""
        entries = holder if isinstance(holder, dict) else getattr(holder, "__dict__", None)
        if isinstance(entries, dict):
            named = words.intersection(entries)
            self._entries.watch(
                entries,
                (name for name in named if isinstance(entries[name], (*PLAIN, list, tuple))),
            )

    def _watch_module(self, module: nn.Module) -> None:
        attributes = vars(module)
        settings = (
            name
            for name, value in attributes.items()
            if isinstance(value, Tensor)
            or name == "forward"
            or (isinstance(value, PLAIN) and name[0] != "_")
        )
        self._containers.append(attributes)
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
