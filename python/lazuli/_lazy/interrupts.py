"""Keeps Ctrl-C out of an optimizer's step, which it would leave with some weights updated."""

import signal
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any


@dataclass
class _Holder:
    original: Callable[[int, FrameType | None], Any]
    step: CodeType
    is_pending: bool = False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        # A step that raised has left this handler behind. A second Ctrl-C does not wait either.
        is_in_step = any(each.f_code is self.step for each, _ in traceback.walk_stack(frame))
        goes_through, self.is_pending = self.is_pending or not is_in_step, True
        if goes_through:
            release()


def hold(step: CodeType) -> None:
    """While a function with the code `step` is running, until `release`."""
    handler = signal.getsignal(signal.SIGINT)
    is_main = threading.current_thread() is threading.main_thread()
    if is_main and callable(handler) and not isinstance(handler, _Holder):
        signal.signal(signal.SIGINT, _Holder(handler, step))


def release() -> None:
    handler = signal.getsignal(signal.SIGINT)
    if isinstance(handler, _Holder) and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, handler.original)
        if handler.is_pending:
            signal.raise_signal(signal.SIGINT)
