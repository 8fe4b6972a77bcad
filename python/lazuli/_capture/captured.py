"""Decides, for each call of a captured function, whether to trace, to record or to replay it."""

import functools
import inspect
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, ParamSpec, TypeVar

import torch

from lazuli import _C
from lazuli._capture.arguments import Arguments, UnsuitableError
from lazuli._capture.recorded_call import DECLINED, RecordedCall
from lazuli._lazy import optimizers

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

_MOST_KINDS, _MOST_STATES = 64, 4
_FIRST_CHECK, _GROWTH = 32, 4
#: The setting up of the first calls may keep so many from agreeing.
_PATIENCE = 4

_LEARNING = "two traces must agree first"


@dataclass
class _Candidate:
    call: RecordedCall
    is_confirmed: bool
    #: It only reads its parts of other tensors, so it may be given copies of them.
    takes_copies: bool
    replays: int = 0
    next_check: int = _FIRST_CHECK


@dataclass
class _Kind:
    """What is known of the calls with one kind of arguments."""

    candidates: list[_Candidate] = field(default_factory=list)
    #: Recording costs more than tracing, so it is tried ever less often while it is in vain.
    recorded_in_vain: int = 0
    calls_to_skip: int = 1
    reason: str = _LEARNING

    def candidate(self) -> _Candidate | None:
        return next((each for each in self.candidates if each.call.is_for_this_state()), None)

    def replace(self, old: _Candidate | None, new: _Candidate | None) -> None:
        others = [each for each in self.candidates if each is not old]
        self.candidates = [*filter(None, [new]), *others][:_MOST_STATES]


class _Captured:
    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._kinds: OrderedDict[Hashable, _Kind] = OrderedDict()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of a model then captures its own `forward`, and not the original's."""
        return _Captured, (self._function,)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # Inside another captured function, or a compiled one, that one sees the ops.
        if torch.compiler.is_compiling() or optimizers.this_thread.substitute:
            return self._function(*args, **kwargs)
        result, reason = self._try(args, kwargs)
        if reason:
            _C.log_traced_capture(reason)
        return self._function(*args, **kwargs) if result is DECLINED else result

    def _try(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, str]:
        """Gives the result, if there is one yet, and why the call is not replayed."""
        try:
            given = Arguments(args, kwargs)
        except UnsuitableError as error:
            return DECLINED, str(error)
        return self._replay_or_record(self._kind_of(given), given)

    def _kind_of(self, arguments: Arguments) -> _Kind:
        with self._lock:
            kind = self._kinds.pop(arguments.kind, None) or _Kind()
            self._kinds[arguments.kind] = kind
            if len(self._kinds) > _MOST_KINDS:
                self._kinds.popitem(last=False)
        return kind

    def _replay_or_record(self, kind: _Kind, arguments: Arguments) -> tuple[Any, str]:
        known = kind.candidate()
        is_current = bool(known and known.call.guards.hold())
        if known and is_current and known.takes_copies:
            arguments = arguments.with_own_storages()
        if known and known.is_confirmed and is_current:
            is_due = known.replays >= known.next_check
            result = known.call.replay(arguments, may_run=not is_due)
            if result is not DECLINED and is_due:
                return self._check(kind, known, arguments), "it is traced again, as a check"
            if result is not DECLINED:
                known.replays += 1
                kind.recorded_in_vain = 0
                return result, ""
        if kind.calls_to_skip > 0:
            kind.calls_to_skip -= 1
            return DECLINED, kind.reason
        return self._record(kind, known, is_current, arguments), kind.reason

    def _record(
        self, kind: _Kind, known: _Candidate | None, is_current: bool, arguments: Arguments
    ) -> Any:
        call = RecordedCall(self._function, arguments)
        result = call.trace(arguments)
        agrees = bool(known and is_current and known.call.signature == call.signature)
        takes_copies = call.only_reads_parts and bool(arguments.parts_of_others())
        takes_copies |= bool(known and is_current and known.takes_copies)
        kind.replace(known, None if call.objection else _Candidate(call, agrees, takes_copies))
        if call.objection or not known or kind.recorded_in_vain < _PATIENCE:
            kind.reason = call.objection or _LEARNING
        elif not is_current:
            kind.reason = "a variable or a module's attribute changes between calls"
        else:
            kind.reason = "its tensors change between calls" if agrees else "its traces differ"
        kind.recorded_in_vain += 1
        # It waits only after each third recording, since it takes three in a row to see a replay.
        if kind.recorded_in_vain > _PATIENCE and kind.recorded_in_vain % 3 == 0:
            kind.calls_to_skip = 2**kind.recorded_in_vain // 4
        return result

    def _check(self, kind: _Kind, known: _Candidate, arguments: Arguments) -> Any:
        call = RecordedCall(self._function, arguments)
        result = call.trace(arguments)
        known.next_check *= _GROWTH
        if call.signature != known.call.signature:
            kind.replace(known, None)
            raise RuntimeError(
                "a captured function now traces other ops, numbers or tensors than it replayed, so "
                "its latest results may be out of date. Give it what changes as an argument, or "
                "keep that in a lazy tensor and write to it in place."
            )
        return result


def capture(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Gives a function that does what `function` does on the lazy device, soon without its Python.

    `function` must do the same each time. It is traced until two traces for one kind of arguments
    agree, and from then on replayed. `report` says why a call was traced.
    """
    if not callable(function):
        raise TypeError(f"expected a function or a module, not a {type(function).__name__}")
    captured = _Captured(function)
    if not inspect.isfunction(function):
        return captured

    # Only a function becomes a method in a class.
    @functools.wraps(function, updated=())
    def call(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> Any:
        return captured(*args, **kwargs)

    return call
