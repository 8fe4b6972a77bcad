"""Between NumPy's arrays and the runtime's tensors."""

import ctypes
from typing import Any

import numpy
from numpy.typing import NDArray

from lazuli_runtime import _library
from lazuli_runtime._signature import TensorSpec

Array = NDArray[Any]

_NAMES = {code: name.decode() for code in range(16) if (name := _library.dtype_name(code))}
_CODES = {name: code for code, name in _NAMES.items()}


def _as_bfloat16(array: Array, name: str) -> Array:
    """NumPy has no such dtype, so float32 stands for it, as its results do."""
    bits = numpy.require(array, numpy.float32, "C").view(numpy.uint32)
    if (bits & 0xFFFF).any():
        raise ValueError(f"{name} should be bfloat16, and holds numbers that would need rounding")
    return numpy.asarray(bits >> 16, numpy.uint16)


def widened(bits: Array) -> Array:
    """The float32 for the bits of bfloat16."""
    return numpy.asarray(bits.astype(numpy.uint32) << 16).view(numpy.float32)


def tensor_of(given: Any, spec: TensorSpec) -> tuple[Any, Array]:
    """The tensor, and the array that must outlive it."""
    array = numpy.asarray(given)
    if isinstance(given, int | float | list | tuple) and not isinstance(given, numpy.generic):
        # Python's numbers have no width of their own.
        wanted = "float32" if spec.dtype == "bfloat16" else spec.dtype
        if numpy.can_cast(array.dtype, wanted, "same_kind"):
            array = numpy.asarray(given, wanted)
    dtype = array.dtype.name
    if dtype not in _CODES:
        found = type(given).__name__ if dtype == "object" else dtype
        raise TypeError(f"{spec.name} should be an array of {spec.dtype}, not {found}")
    is_plain = array.dtype.isnative and array.flags.c_contiguous and array.flags.aligned
    if spec.is_updated and not (
        isinstance(given, numpy.ndarray) and is_plain and array.flags.writeable
    ):
        raise ValueError(
            f"the function updates {spec.name}, which must be a writable, contiguous array"
        )
    if (dtype, spec.dtype) == ("float32", "bfloat16"):
        array, dtype = _as_bfloat16(array, spec.name), spec.dtype
    elif not is_plain:
        array = numpy.array(array, dtype, order="C")
    shape = (ctypes.c_int64 * array.ndim)(*array.shape)
    return _library.Tensor(_CODES[dtype], array.ndim, shape, array.ctypes.data), array


class _Result:
    """Keeps the runtime's memory for as long as an array uses it."""

    def __init__(self, tensor: Any, dtype: str, owner: _library.Handle) -> None:
        self._owner = owner
        self.__array_interface__ = {
            "version": 3,
            "typestr": numpy.dtype(dtype).str,
            "shape": tuple(tensor.shape[: tensor.rank]),
            "data": (tensor.data, False),
        }


def arrays_from(function: Any, *arguments: Any) -> list[Array]:
    """Calls a function of the library that gives results."""
    owner = _library.Handle(function, _library.results_free, *arguments)
    results = ctypes.cast(owner._as_parameter_, ctypes.POINTER(_library.Results))[0]
    arrays = []
    for tensor in results.tensors[: results.count]:
        if (dtype := _NAMES[tensor.dtype]) == "bfloat16":
            arrays.append(widened(numpy.asarray(_Result(tensor, "uint16", owner))))
        else:
            arrays.append(numpy.asarray(_Result(tensor, dtype, owner)))
    return arrays
