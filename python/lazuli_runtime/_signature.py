"""What a function takes and gives."""

from typing import Any, NamedTuple

from lazuli_runtime import _library


class TensorSpec(NamedTuple):
    """A dynamic size is a string: its name, a formula in such names, or ``"?"``."""

    name: str
    dtype: str
    shape: tuple[int | str, ...]
    is_updated: bool


class Signature(NamedTuple):
    inputs: list[TensorSpec]
    results: list[TensorSpec]


def specs_of(ports: Any, count: int) -> list[TensorSpec]:
    return [
        TensorSpec(
            port.name.decode(),
            _library.dtype_name(port.dtype).decode(),
            tuple(
                size if size >= 0 else port.size_names[dim].decode()
                for dim, size in enumerate(port.shape[: port.rank])
            ),
            bool(port.is_updated),
        )
        for port in ports[:count]
    ]


def signature_of(function: Any) -> Signature:
    return Signature(
        specs_of(function.inputs, function.input_count),
        specs_of(function.results, function.result_count),
    )
