"""``lazuli.build``."""

import os
from pathlib import Path

from lazuli import _C, _replacing
from lazuli._modules.bundle import Bundle
from lazuli._modules.module import Module
from lazuli._modules.sharing import updated_weights

CPUS = "x86-64", "aarch64"


def check_destination(path: Path, sources: list[Path]) -> None:
    _replacing.check_writable(path, sources)
    if path.suffix.lower() in (".mlir", ".mlirbc", ".safetensors", ".pt2"):
        raise ValueError(f"{path}: that suffix is for another kind of file; use .lazuli")
    if _replacing.is_stream(path):
        raise ValueError(f"{path} is a pipe or a device, and a .lazuli file must be a regular one")


def build(module: Module | Bundle, path: str | os.PathLike[str], cpu: str = "x86-64") -> None:
    """Compiles a module or a bundle into one file, which runs without Python.

    `cpu` is ``"x86-64"`` or ``"aarch64"``. The file holds the weights as they are now.
    """
    if not isinstance(module, Module | Bundle):
        raise TypeError(
            f"build takes what lazuli.export or lazuli.bundle gives, not a {type(module).__name__}"
        )
    if cpu not in CPUS:
        raise ValueError(f"unknown cpu {cpu!r}; the choices are {' and '.join(CPUS)}")
    modules = module if isinstance(module, Bundle) else {"main": module}
    for name, each in modules.items():
        if (target := each._ir.target()) != "torch":
            subject = name if modules is module else "this one"
            raise ValueError(
                f"only a module of the target torch can be built, and {subject} is {target}; "
                "export it with no target"
            )
    check_destination(Path(path), [])
    states = (
        module._state_names
        if isinstance(module, Bundle)
        else {"main": {name: name for name in updated_weights(module)}}
    )
    functions = [
        (name, each._ir, dict(each.weights), states[name]) for name, each in modules.items()
    ]
    with _replacing.replacing(Path(path)) as draft, draft.open("wb") as file:

        def write(offset: int, content: memoryview) -> None:
            file.seek(offset)
            file.write(content)

        try:
            _C.build_file(functions, cpu, write)
        except _C.Refusal as refusal:
            raise NotImplementedError(f"Lazuli cannot build the module:\n{refusal}") from None
