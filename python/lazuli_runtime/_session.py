"""A model's state, and calls of its functions."""

import operator
import threading
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

from lazuli_runtime import _library
from lazuli_runtime._arrays import Array, arrays_from, tensor_of, widened
from lazuli_runtime._signature import Signature, TensorSpec, signature_of, specs_of


class Session:
    """It has state of its own, and threads to run on. Calls from several threads take turns."""

    def __init__(self, model: _library.Handle, threads: int | None) -> None:
        if threads is not None and not 0 < operator.index(threads) < 2**31:
            raise ValueError(f"threads must be a positive number, not {threads}")
        self._handle = _library.Handle(
            _library.session_create, _library.session_free, model, int(threads or 0)
        )
        self._lock = threading.Lock()
        described = _library.model_describe(model)[0]
        self.functions: Mapping[str, Signature] = {
            each.name.decode(): signature_of(each)
            for each in described.functions[: described.function_count]
        }
        self.states: Mapping[str, TensorSpec] = {
            spec.name: spec for spec in specs_of(described.states, described.state_count)
        }

    def __getitem__(self, name: str) -> "Function":
        if name not in self.functions:
            raise KeyError(f"the model has no function {name}; it has {', '.join(self.functions)}")
        return Function(self, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.functions)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a loaded model cannot be copied or pickled; call its session() for another state, or "
            "load the file in the other process"
        )

    def _only_function(self) -> "Function":
        if len(self.functions) > 1:
            choices = " or ".join(f"[{name!r}]" for name in self.functions)
            raise TypeError(f"the model has several functions; choose one with {choices}")
        return self[next(iter(self.functions))]

    @property
    def signature(self) -> Signature:
        """Of its only function."""
        return self._only_function().signature

    def __call__(self, /, *inputs: Any, **keywords: Any) -> Any:
        """Runs its only function."""
        return self._only_function()(*inputs, **keywords)

    def _state_named(self, name: str) -> TensorSpec:
        if name not in self.states:
            raise KeyError(f"the model has no state {name}")
        return self.states[name]

    def get_state(self, name: str) -> Array:
        """A copy."""
        key = self._state_named(name).name.encode()
        with self._lock:
            return arrays_from(_library.session_get_state, self._handle, key)[0]

    def set_state(self, name: str, value: Any) -> None:
        tensor, _array = tensor_of(value, self._state_named(name)._replace(is_updated=False))
        with self._lock:
            _library.session_set_state(self._handle, name.encode(), tensor)

    def reset(self) -> None:
        """Returns all state to what the file holds."""
        with self._lock:
            _library.session_reset(self._handle)

    def seed(self, seed: int) -> None:
        """Makes random ops repeatable."""
        with self._lock:
            _library.session_seed(self._handle, operator.index(seed))


class Function:
    """One function of a model, in one session."""

    def __init__(self, session: Session, name: str) -> None:
        self._session, self.name, self.signature = session, name, session.functions[name]

    def _ordered(self, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> list[Any]:
        names = [spec.name for spec in self.signature.inputs]
        rest = names[len(inputs) :]
        complaints = [
            *["more inputs"] * (len(inputs) > len(names)),
            *(f"the unknown name {name}" for name in keywords if name not in names),
            *(f"{name} twice" for name in keywords if name not in rest),
            *(f"no {name}" for name in rest if name not in keywords),
        ]
        if complaints:
            raise TypeError(f"{self.name} takes ({', '.join(names)}), but got {complaints[0]}")
        return [*inputs, *map(keywords.get, rest)]

    def __call__(self, /, *inputs: Any, **keywords: Any) -> Any:
        """Takes arrays in order or by name. Gives an array for one result, and else a tuple."""
        given = self._ordered(inputs, keywords)
        held = list(map(tensor_of, given, self.signature.inputs))
        tensors = (_library.Tensor * len(held))(*(tensor for tensor, _ in held))
        with self._session._lock:
            results = arrays_from(
                _library.session_run, self._session._handle, self.name.encode(), tensors, len(held)
            )
        for spec, own, (_, array) in zip(self.signature.inputs, given, held, strict=True):
            if spec.is_updated and array.dtype != own.dtype:
                own[...] = widened(array)
        return results[0] if len(results) == 1 else tuple(results)
