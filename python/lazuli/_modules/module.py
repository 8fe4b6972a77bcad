"""Graphs as MLIR: printing, saving, loading and calling them."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from lazuli import _C, _holders
from lazuli._modules import storage
from lazuli._modules.calling import Caller, stored
from lazuli._modules.matching import Matcher, is_mapping
from lazuli._modules.origins import Origin
from lazuli._modules.signature import Signature, signature_of

TARGETS = "torch", "linalg", "tosa", "stablehlo"


def check_target(target: str) -> None:
    if target not in TARGETS:
        raise ValueError(f"unknown target {target!r}; the targets are {', '.join(TARGETS)}")


class Module:
    """One function in MLIR, from `export`, `last_graph` or `load`. ``str`` gives its text."""

    def __init__(
        self, ir: _C.Ir, weights: Mapping[str, Tensor], origins: Mapping[str, Origin] | None = None
    ) -> None:
        self._ir, self._caller = ir, Caller(ir)
        # Of its weights, with the embedded ones. Only an export has them.
        self._origins = origins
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

    @property
    def signature(self) -> Signature:
        """The name, dtype and shape of each of its `inputs` and `results`."""
        return signature_of(self._caller.inputs, self._caller.signature.results)

    def __str__(self) -> str:
        return self._ir.text().decode()

    def _matcher(self) -> Matcher:
        return Matcher([port.name for port in self._caller.inputs], self._ir.format())

    def _check_settings(self, holders: list[Any]) -> None:
        known = json.loads(self._ir.attribute(_holders.SETTINGS) or b"[]")
        for holder, expected in zip(holders, known, strict=False):
            if (given := _holders.settings_of(holder)) not in known:
                name = str(_holders.first_difference(expected, given))
                raise ValueError(
                    f"the module was exported for a {type(holder).__name__} whose {name} is "
                    f"{expected.get(name)}, not {given.get(name)}"
                )

    def __call__(self, /, *inputs: Any, **keywords: Any) -> Any:
        """Runs the IR. Gives a tensor for one result, and a tuple for several.

        Keywords and the entries of a dictionary go to the inputs of their names.
        """
        holders = list(filter(_holders.is_holder, tree_leaves((inputs, keywords))))
        if holders:
            self._check_settings(holders)
            inputs, keywords = _holders.opened((inputs, keywords))
        values = tree_leaves(inputs, is_mapping)
        counts = len(self._caller.inputs), len(self._caller.signature.arguments)
        if keywords or len(values) not in counts or any(map(is_mapping, values)):
            matcher = self._matcher()
            matcher.give_keywords(keywords)
            matcher.give_in_order(values)
            values = matcher.values()
        results = self._caller(values, self._weights)
        if holders:
            signature = self.signature
            given = {spec.name: id(x) for spec, x in zip(signature.inputs, values, strict=False)}
            named = zip(signature.results, results, strict=True)
            replacements = {given[spec.name]: x for spec, x in named if spec.name in given}
            for holder in holders:
                _holders.replace_tensors(holder, replacements)
        return results[0] if len(results) == 1 else tuple(results)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes bytecode if the name ends in ``.mlirbc``, and otherwise text.

        Weights that are arguments go beside it, with the suffix ``.safetensors``. If that file is
        not this module's, the suffix is added to the whole name.
        """
        storage.write(Path(path), self._ir, self._weights)


def load_with_files(path: Path) -> tuple[Module, list[Path]]:
    try:
        saved = storage.read(path)
        return Module(saved.ir, saved.weights), saved.files
    except (RuntimeError, ValueError) as error:
        raise ValueError(f"cannot load {path}: {error}") from None


def load(path: str | os.PathLike[str]) -> Module:
    """Reads what `Module.save` wrote, or any text with a function in a dialect of a target."""
    return load_with_files(Path(path))[0]


def last_graph(target: str = "torch") -> Module:
    """The graph that the lazy device or ``torch.compile`` ran last, for the sizes that it had."""
    check_target(target)
    ir = _C.last_graph()
    if ir is None:
        raise RuntimeError("no graph has run yet; call lazuli.mark_step() first")
    ir.lower(target, {})
    return Module(ir, {})
