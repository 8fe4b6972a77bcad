"""The C interface, <lazuli/runtime.h>."""

import ctypes
import importlib.resources
import weakref
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any


def _struct(struct_name: str, /, **fields: Any) -> Any:
    return type(struct_name, (ctypes.Structure,), {"_fields_": list(fields.items())})


Error = _struct("Error", kind=c_int, system_code=c_int, message=c_char_p)
Tensor = _struct("Tensor", dtype=c_int32, rank=c_size_t, shape=POINTER(c_int64), data=c_void_p)
Results = _struct("Results", count=c_size_t, tensors=POINTER(Tensor))
Port = _struct(
    "Port",
    name=c_char_p,
    dtype=c_int32,
    rank=c_size_t,
    shape=POINTER(c_int64),
    size_names=POINTER(c_char_p),
    is_updated=c_int,
)
Function = _struct(
    "Function",
    name=c_char_p,
    input_count=c_size_t,
    inputs=POINTER(Port),
    result_count=c_size_t,
    results=POINTER(Port),
    updates_state=c_int,
)
Description = _struct(
    "Description",
    function_count=c_size_t,
    functions=POINTER(Function),
    state_count=c_size_t,
    states=POINTER(Port),
    instruction_set=c_char_p,
)

_SYSTEM_ERROR = 1
_EXCEPTIONS = {2: ValueError, 3: ValueError, 4: IndexError, 5: RuntimeError}
_library = ctypes.CDLL(str(importlib.resources.files("lazuli_runtime") / "liblazuli_runtime.so"))


def _declared(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *arguments)((f"lazuli_{name}", _library))


def _raise_error(error: Any, *_: object) -> None:
    if error:
        kind, code = error[0].kind, error[0].system_code
        message = error[0].message.decode(errors="replace")
        _error_free(error)
        raise OSError(code, message) if kind == _SYSTEM_ERROR else _EXCEPTIONS[kind](message)


def _checked(name: str, *arguments: Any) -> Any:
    function = _declared(name, POINTER(Error), *arguments)
    function.errcheck = _raise_error
    return function


class Handle:
    """Owns what a function puts in its last argument."""

    def __init__(self, make: Any, free: Any, *arguments: Any) -> None:
        self._as_parameter_ = pointer = c_void_p()
        make(*arguments, ctypes.byref(pointer))
        # At exit another thread may still be using it.
        weakref.finalize(self, free, pointer).atexit = False  # type: ignore[misc]


_error_free = _declared("error_free", None, POINTER(Error))
dtype_name = _declared("dtype_name", c_char_p, c_int32)
model_load = _checked("model_load", c_char_p, c_void_p)
model_verify = _checked("model_verify", c_void_p)
model_describe = _declared("model_describe", POINTER(Description), c_void_p)
model_free = _declared("model_free", None, c_void_p)
session_create = _checked("session_create", c_void_p, c_int, c_void_p)
session_free = _declared("session_free", None, c_void_p)
session_run = _checked("session_run", c_void_p, c_char_p, POINTER(Tensor), c_size_t, c_void_p)
session_get_state = _checked("session_get_state", c_void_p, c_char_p, c_void_p)
session_set_state = _checked("session_set_state", c_void_p, c_char_p, POINTER(Tensor))
session_reset = _checked("session_reset", c_void_p)
session_seed = _checked("session_seed", c_void_p, c_uint64)
results_free = _declared("results_free", None, c_void_p)
