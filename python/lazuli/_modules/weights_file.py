"""A module's weights as a safetensors file, with a label that says whose they are."""

import contextlib
import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import safetensors.torch
import torch
from torch import Tensor

SUFFIX = ".safetensors"
_DIGEST, _MODULE = "lazuli.digest", "lazuli.module"


class Header(NamedTuple):
    names: set[str]
    metadata: dict[str, str]

    @property
    def digest(self) -> str | None:
        """None unless `save` wrote the file."""
        return self.metadata.get(_DIGEST)

    def names_module(self, module: Path) -> bool:
        return self.metadata.get(_MODULE) == _label(module)


def _label(module: Path) -> str:
    return quote(os.fsencode(module.name))


def digest_of(weights: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name, weight in sorted(weights.items()):
        digest.update(ascii((name, str(weight.dtype), list(weight.shape))).encode())
        flat = weight.detach().contiguous().as_strided([weight.numel()], [1])
        digest.update(flat.view(torch.uint8).numpy().data)
    return digest.hexdigest()


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[str]:
    """A name for safetensors, which takes only UTF-8 and calls any unreadable file missing."""
    with path.open("rb") as file:
        yield str(path) if str(path).isprintable() else f"/proc/self/fd/{file.fileno()}"


def header_of(path: Path) -> Header | None:
    """None if it is no safetensors file."""
    try:
        if not path.is_file():
            return None
        with _opened(path) as name, safetensors.safe_open(name, "pt") as file:
            return Header(set(file.keys()), file.metadata() or {})
    except (OSError, safetensors.SafetensorError):
        return None


def read(path: Path) -> dict[str, Tensor]:
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file")
    try:
        with _opened(path) as name:
            return safetensors.torch.load_file(name)
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is not a whole safetensors file: {error}") from None


def write(path: Path, weights: Mapping[str, Tensor], digest: str, module: Path) -> None:
    tensors = {name: weight.contiguous() for name, weight in weights.items()}
    try:
        safetensors.torch.save_file(tensors, path, {_DIGEST: digest, _MODULE: _label(module)})
    except safetensors.SafetensorError as error:
        raise OSError(f"cannot write the weights of {module}: {error}") from None
