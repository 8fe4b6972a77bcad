"""Calls a module's function on PyTorch's tensors."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from lazuli import _C


def seen_as(port: _C.Port) -> tuple[torch.dtype, list[int]]:
    """The dtype and the shape that PyTorch sees."""
    dtype = getattr(torch, port.dtype)
    return (dtype.to_complex(), port.shape[:-1]) if port.is_complex else (dtype, port.shape)


def _describe(port: _C.Port) -> str:
    dtype, shape = seen_as(port)
    sizes = ", ".join("?" if size < 0 else str(size) for size in shape)
    return f"{str(dtype).removeprefix('torch.')} of shape [{sizes}]"


def as_pairs(x: Tensor) -> Tensor:
    """As a function has a complex tensor. Any other stays as it is."""
    return torch.view_as_real(x.resolve_conj()) if x.is_complex() else x


def stored(port: _C.Port, given: Any, label: str) -> Any:
    """`given` in the type that the function has for it."""
    dtype, narrow = getattr(torch, port.dtype), getattr(torch, port.stored)
    if (
        isinstance(given, int | float)
        and not port.shape
        and (dtype.is_floating_point or isinstance(given, int))
    ):
        given = torch.tensor(given, dtype=dtype)
    if not isinstance(given, Tensor):
        wanted = "an integer" if isinstance(given, float) and not port.shape else "a tensor"
        raise TypeError(f"{label} should be {wanted}, not a {type(given).__name__}")
    original, given = given, as_pairs(given) if port.is_complex else given
    shape = [torch.Size(port.shape).numel()] if port.is_flat and given.dim() == 1 else port.shape
    fits = given.dim() == len(shape) and all(
        a in (-1, b) for a, b in zip(shape, given.shape, strict=True)
    )
    if given.dtype not in (dtype, narrow) or not fits:
        found = f"{str(original.dtype).removeprefix('torch.')} of shape {list(original.shape)}"
        pairs = enumerate(zip(shape, given.shape, strict=True)) if given.dim() == len(shape) else ()
        where = "".join(
            f"; {label}.shape[{dim}] must be {a}" for dim, (a, b) in pairs if a not in (-1, b)
        )
        raise ValueError(f"{label} should be {_describe(port)}, not {found}{where}")
    if port.dim_order and not given.permute(port.dim_order).is_contiguous():
        is_plain = port.dim_order == sorted(port.dim_order)
        subject = label if is_plain else f"{label}.permute({port.dim_order})"
        raise ValueError(
            f"the model depends on how {label} lies in memory, so {subject} must be contiguous"
        )
    if port.is_number:
        return given.item()
    result = given.detach().to("cpu", narrow)
    if (
        given.dtype == torch.int64
        and narrow != torch.int64
        and not torch.equal(result.long(), given.cpu())
    ):
        raise ValueError(f"{label} holds a number that does not fit the module's 32 bits")
    return result.reshape(-1) if port.is_flat else result


class Caller:
    def __init__(self, ir: _C.Ir) -> None:
        self._target, self._is_from_file = ir.target(), ir.is_from_file()
        self.signature, self._text, self.constants, self._undefined = ir.take_apart()
        checks = ir.checks()
        self._checks = checks and (Caller(checks), _C.Checks(checks))
        self.inputs = [
            port for port in self.signature.arguments if not port.is_weight and not port.is_key
        ]

    @functools.cached_property
    def _function(self) -> Callable[[list[Any]], list[Any]]:
        if self._target in ("linalg", "tosa"):
            return _C.UpstreamFunction(self._text, is_from_file=self._is_from_file)
        are_weights = [port.is_weight for port in self.signature.arguments] + [True] * len(
            self.constants
        )
        return _C.Graph(
            self._text,
            is_stablehlo=self._target == "stablehlo",
            is_module=True,
            are_weights=are_weights,
            are_spent=[False] * len(are_weights),
        )

    def _run(self, arguments: list[Any]) -> list[Any]:
        if self._undefined:
            raise NotImplementedError(
                f"the module cannot run here, since {self._undefined[0]} has no definition"
            )
        if self._checks:
            caller, meanings = self._checks
            meanings.raise_first(caller._run(arguments)[0].tolist())
        try:
            return self._function(arguments + self.constants)
        except _C.Refusal as refusal:
            # The torch dialect meets its ops' rules for sizes only now.
            sizes = [
                f"{port.name or f'arg{i}'}.shape[{dim}] is {arguments[i].shape[dim]}"
                for i, port in enumerate(self.signature.arguments)
                for dim, size in enumerate(port.shape)
                if size < 0
            ]
            if not sizes:
                raise
            raise RuntimeError(
                f"the module cannot run where {' and '.join(sizes)}: {refusal}"
            ) from None

    def _refuse_overlaps(self, given: list[Any]) -> None:
        """The function reads all its arguments before it writes any."""
        ports = self.signature.arguments
        updated = [port.updates for port in self.signature.results if port.updates >= 0]
        for first, second in _C.overlaps(given, updated) if updated else ():
            names = (ports[number].name or f"input {number}" for number in (first, second))
            raise ValueError("{} and {} share memory, and the module updates one".format(*names))

    def __call__(self, inputs: Sequence[Any], weights: Mapping[str, Tensor]) -> list[Any]:
        ports = self.signature.arguments
        if len(inputs) not in (len(self.inputs), len(ports)):
            raise TypeError(f"the module takes {len(self.inputs)} inputs, not {len(inputs)}")
        given, remaining = [], iter(inputs)
        for port in ports:
            if len(inputs) == len(ports) or not (port.is_weight or port.is_key):
                given.append(next(remaining))
            else:
                given.append(weights[port.name] if port.is_weight else torch.randint(2**31, ()))
        arguments = [
            stored(port, value, port.name or f"input {i}")
            for i, (port, value) in enumerate(zip(ports, given, strict=True))
        ]
        if self._target == "stablehlo":
            arguments = [argument.contiguous() for argument in arguments]
        self.signature.check_sizes([getattr(argument, "shape", ()) for argument in arguments])

        self._refuse_overlaps(given)

        results = []
        for port, result in zip(self.signature.results, self._run(arguments), strict=True):
            if port.updates >= 0:
                old = given[port.updates].detach()
                if old.is_complex() and not result.is_complex():
                    result = torch.complex(*result.reshape(*old.shape, 2).unbind(-1))
                old.copy_(result.reshape(old.shape))
                continue
            result = result.to(getattr(torch, port.dtype))
            result = result.reshape(port.shape) if port.is_flat else result
            results.append(torch.complex(*result.unbind(-1)) if port.is_complex else result)
        return results
