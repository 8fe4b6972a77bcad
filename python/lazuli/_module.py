"""Graphs as MLIR: printing, saving, loading and calling them."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from lazuli import _C
from lazuli._calling import Caller, stored

TARGETS = "torch", "linalg", "tosa", "stablehlo"


def check_target(target: str) -> None:
    if target not in TARGETS:
        raise ValueError(f"unknown target {target!r}; the targets are {', '.join(TARGETS)}")


class Module:
    """One function in MLIR, from `export`, `last_graph` or `load`. ``str`` gives its text."""

    def __init__(self, ir: _C.Ir, weights: Mapping[str, Tensor]) -> None:
        self._ir, self._caller = ir, Caller(ir)
        self._weights = {}
        for port in self._caller.signature.arguments:
            if port.is_weight and port.name not in weights:
                raise ValueError(f"the weight {port.name} is missing")
            if port.is_weight:
                weight = stored(port, weights[port.name], port.name)
                self._weights[port.name] = weight.clone(memory_format=torch.contiguous_format)

    @property
    def weights(self) -> Mapping[str, Tensor]:
        """The weights that are arguments, by name. A training step updates them in place."""
        return self._weights

    def __str__(self) -> str:
        return self._ir.text().decode()

    def __call__(self, *inputs: Any) -> Any:
        """Runs the IR. Gives a tensor for one result, and a tuple for several."""
        results = self._caller(tree_leaves(inputs), self._weights)
        return results[0] if len(results) == 1 else tuple(results)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes bytecode if the name ends in ``.mlirbc``, and otherwise text.

        Weights that are arguments go beside it, with the suffix ``.safetensors``.
        """
        import safetensors.torch

        path = Path(path)
        if path.suffix == ".safetensors":
            raise ValueError(f"{path}: that suffix is for the weights; use .mlir or .mlirbc")
        if not path.parent.is_dir():
            raise FileNotFoundError(f"{path}: there is no folder {path.parent}")
        if path.is_dir():
            raise IsADirectoryError(f"{path} is a folder")
        _finish_saving(path)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, "draft", path.name)
            draft.parent.mkdir()
            draft.write_bytes(self._ir.bytecode() if path.suffix == ".mlirbc" else self._ir.text())
            if self._weights:
                safetensors.torch.save_file(self._weights, draft.with_suffix(".safetensors"))
            draft.parent.rename(_arriving(path))
        _finish_saving(path)


def _arriving(path: Path) -> Path:
    """Whole new files come here at once, so a kill cannot pair a module with another's weights."""
    return path.with_name(f".{path.name}.saving")


def _finish_saving(path: Path) -> None:
    if _arriving(path).is_dir():
        for file in list(_arriving(path).iterdir()):
            file.replace(path.with_name(file.name))
        _arriving(path).rmdir()


def load(path: str | os.PathLike[str]) -> Module:
    """Reads what `Module.save` wrote, or any text with one function in a dialect of a target."""
    import safetensors.torch

    path = Path(path)
    code, weights = (
        newer if (newer := _arriving(path) / file.name).exists() else file
        for file in (path, path.with_suffix(".safetensors"))
    )
    try:
        ir = _C.Ir(code.read_bytes(), str(path))
        has_weights = any(port.is_weight for port in Caller(ir).signature.arguments)
        return Module(ir, safetensors.torch.load_file(weights) if has_weights else {})
    except (RuntimeError, ValueError, safetensors.SafetensorError) as error:
        raise ValueError(f"cannot load {path}: {error}") from None


def last_graph(target: str = "torch") -> Module:
    """The graph that the lazy device or ``torch.compile`` ran last, for the sizes that it had."""
    check_target(target)
    ir = _C.last_graph()
    if ir is None:
        raise RuntimeError("no graph has run yet; call lazuli.mark_step() first")
    ir.lower(target)
    return Module(ir, {})
