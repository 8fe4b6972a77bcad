"""Changes to an attribute that last for a `with` block."""

import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any

_lock = threading.RLock()
_users = Counter[Hashable]()
_undoing: dict[Hashable, contextlib.ExitStack] = {}
_handlers = ContextVar[Any]("handlers", default=MappingProxyType({}))


@contextlib.contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """All threads see it."""
    own = vars(owner).get(name, missing := object())
    setattr(owner, name, value)
    try:
        yield
    finally:
        if own is missing:
            delattr(owner, name)
        else:
            setattr(owner, name, own)


@contextlib.contextmanager
def shared(key: Hashable, patch: Callable[[], Any]) -> Iterator[None]:
    """Enters `patch()` for the first user of `key` and leaves it after the last, in any order."""
    with _lock:
        if not _users[key]:
            _undoing[key] = contextlib.ExitStack()
            _undoing[key].enter_context(patch())
        _users[key] += 1
    try:
        yield
    finally:
        with _lock:
            _users[key] -= 1
            if not _users[key]:
                _undoing.pop(key).close()


@contextlib.contextmanager
def intercepted(owner: object, name: str, handler: Callable[..., Any]) -> Iterator[None]:
    """`handler` gets this thread's calls: the original function, and then its arguments."""
    key = owner, name

    def divert() -> Any:
        original = getattr(owner, name)

        def dispatch(*args: Any, **kwargs: Any) -> Any:
            own = _handlers.get().get(key)
            return own(original, *args, **kwargs) if own else original(*args, **kwargs)

        return replaced(owner, name, dispatch)

    with shared(key, divert):
        token = _handlers.set({**_handlers.get(), key: handler})
        try:
            yield
        finally:
            _handlers.reset(token)
