"""The backends by name, and the bridge to one that is written in Python."""

import atexit
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from lazuli import _C, _plugins
from lazuli._fx import keeping, nodes
from lazuli._lazy import kept_ops
from lazuli._modules.calling import stored
from lazuli._modules.module import Module, check_target

_BUILT_IN = {"cpu": _C.Backend.cpu(True), "reference": _C.Backend.cpu(False)}
_added: dict[str, _C.Backend] = {}
_kept: dict[str, set[OpOverload]] = {}
_selected = "cpu"


def _argument(port: _C.Port, given: Tensor | float, number: int) -> Tensor:
    dtype = getattr(torch, port.dtype)
    if not isinstance(given, Tensor):
        tensor = torch.tensor(given, dtype=dtype, device="cpu")
    elif size := torch.Size(port.shape).numel() * dtype.itemsize:
        tensor = given[:size].view(dtype).view(port.shape)
    else:
        tensor = given.new_empty(port.shape, dtype=dtype)
    result: Tensor = tensor if port.is_number else stored(port, tensor, f"argument {number}")
    return result


def _bytes_of(port: _C.Port, result: object, number: int) -> Tensor:
    tensor = torch.as_tensor(stored(port, result, f"result {number}"), device="cpu")
    flat = tensor.to(getattr(torch, port.dtype)).resolve_neg().resolve_conj().contiguous().view(-1)
    return flat.as_strided(flat.shape, [1]).view(torch.uint8)


def _plainly(function: Callable[..., Any], *arguments: Any) -> Any:
    """A backend runs in the middle of some op, and must not inherit its autocast or its device."""
    with torch.no_grad(), torch.autocast("cpu", enabled=False), torch._C.DisableTorchFunction():
        return function(*arguments)


def _on_bytes(compile: Callable[[Module], Callable[..., Any]]) -> Callable[[_C.Ir], Any]:
    def prepare(ir: _C.Ir) -> Callable[[Sequence[Any]], list[Tensor]]:
        module = Module(ir, {})
        function, signature = compile(module), module._caller.signature
        if not callable(function):
            raise TypeError(f"`compile` should give a function, not a {type(function).__name__}")
        inputs, outputs = signature.arguments, signature.results

        def run(given: Sequence[Any]) -> list[Tensor]:
            pairs = enumerate(zip(inputs, given, strict=True))
            results = function(*(_argument(*pair, number) for number, pair in pairs))
            if not isinstance(results, tuple | list):
                results = [] if results is None else [results]
            if len(results) != len(outputs):
                raise ValueError(f"the function gave {len(results)} results, not {len(outputs)}")
            return [_bytes_of(port, results[number], number) for number, port in enumerate(outputs)]

        return lambda given: _plainly(run, given)

    return lambda ir: _plainly(prepare, ir)


def _add(name: str, create: Callable[[], _C.Backend], kept: Iterable[OpOverload] = ()) -> None:
    if not isinstance(name, str):
        raise TypeError(f"a backend's name should be a string, not a {type(name).__name__}")
    if name in _BUILT_IN:
        raise ValueError(f"the backend {name!r} is Lazuli's own; choose another name")
    _added[name], _kept[name] = create(), set(kept)
    if name == _selected:
        set_backend(name)


def register_backend(
    name: str,
    target: str,
    compile: Callable[[Module], Callable[..., Any]],
    *,
    declines: Iterable[str] = (),
    keeps: Iterable[Any] = (),
) -> None:
    """Adds a backend, or replaces the one of this name.

    `compile` gets each graph as a module in `target`, and gives a function from tensors to tensors.
    The ops in `declines`, such as ``"aten::sort"``, fall back to PyTorch. Those in `keeps` arrive
    whole.
    """
    check_target(target)
    if not callable(compile):
        raise TypeError(f"`compile` should be a function, not a {type(compile).__name__}")
    declined = {declines} if isinstance(declines, str) else set(declines)
    if unknown := declined - {op.partition(".")[0] for op in _C.signatures()}:
        raise ValueError(f"cannot decline {sorted(unknown)}; `lazuli ops` lists the names")
    names = keeping.argument_names(kept := keeping.named(keeps))
    _add(name, lambda: _C.Backend.python(target, _on_bytes(compile), declined, names), kept)


def load_backend(name: str, library: str | os.PathLike[str]) -> None:
    """Adds a shared library's backend or PJRT plug-in, or replaces the backend of this name."""
    with _plugins.quietly():
        _add(name, lambda: _C.Backend.load(library))


def _load_plugin(name: str) -> None:
    plugins = _plugins.installed()
    if name not in plugins:
        if command := _plugins.how_to_install(name):
            raise ValueError(f"the backend {name!r} needs its PJRT plug-in; run `{command}`")
        missing = [f"{each} (not installed)" for each in _plugins.EXTRAS if each not in plugins]
        known = ", ".join([*_BUILT_IN | _added | plugins, *missing])
        raise ValueError(f"unknown backend {name!r}; the backends are {known}")
    try:
        load_backend(name, plugins[name])
    except RuntimeError as error:
        cause = f"the backend {name!r} cannot start: {str(error).rstrip('.')}."
        raise RuntimeError(f"{cause} {_plugins.what_it_needs(name)}") from None


def set_backend(name: str) -> None:
    """Ends the step. The lazy device and ``torch.compile`` then run on this backend."""
    global _selected
    if name not in _BUILT_IN | _added:
        _load_plugin(name)
    backend = (_BUILT_IN | _added)[name]
    backend.select()
    _selected = name
    kept, devices = _kept.get(name, set()), {"cpu", backend.shared_device_type() or "cpu"}
    if (kept, devices) != (keeping.selected, nodes.device_types):
        keeping.selected, nodes.device_types = kept, devices
        kept_ops.install()
        # Its graphs have those ops whole or in parts, and leave other devices to PyTorch.
        torch._dynamo.reset_code_caches()


def selected() -> str:
    return _selected


def shared_device_type() -> str:
    return (_BUILT_IN | _added)[_selected].shared_device_type()


def choose(choice: str) -> None:
    """Selects the backend that a user has typed: a name in any letter case, or a library's path."""
    if os.sep in (choice := choice.strip()) or choice.endswith(".so"):
        load_backend(choice, choice)
    elif choice not in _BUILT_IN | _added | _plugins.installed():
        choice = choice.lower()
    set_backend(choice)


def choose_for_children_too(choice: str) -> None:
    choose(choice)
    os.environ["LAZULI_BACKEND"] = choice


def choose_from_environment() -> None:
    if choice := os.environ.get("LAZULI_BACKEND", "").strip():
        try:
            choose(choice)
        except (RuntimeError, ValueError) as error:
            raise ImportError(f"LAZULI_BACKEND: {error}") from None


@atexit.register
def synchronize() -> None:
    """Waits for all runs. At exit, a plug-in would be torn down under one."""
    for backend in _added.values():
        backend.synchronize()
