"""Chooses the file for a module's weights, so that saving destroys nobody else's."""

import contextlib
import mmap
import os
from pathlib import Path

from lazuli import _C
from lazuli._modules import weights_file
from lazuli._modules.weights_file import SUFFIX, Header
from lazuli._replacing import real

# The module's attribute that holds the digest of its weights.
DIGEST = "lazuli.digest"


def beside(module: Path, suffix: str) -> list[Path]:
    """Beside the file, and beside the link that leads to it."""
    return [path.with_suffix(suffix) for path in (module, real(module))[: 1 + module.is_symlink()]]


def longer_suffix(module: Path) -> str:
    return real(module).suffix + SUFFIX


def weight_names(ir: _C.Ir) -> set[str]:
    return {port.name for port in ir.take_apart()[0].arguments if port.is_weight}


def _mentions(path: Path, text: str) -> bool:
    """Text and bytecode both hold an attribute's name and value as they are."""
    if not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(text.encode()) >= 0


def _may_use(module: Path, header: Header) -> bool:
    try:
        if header.digest and _mentions(module, DIGEST):
            return _mentions(module, header.digest)
        return not header.digest and _mentions(module, "lazuli.weight")
    except PermissionError:
        return True


def _serves_another(place: Path, header: Header, module: Path) -> bool:
    return any(
        _may_use(other, header)
        for name in {place, real(place)}
        for other in name.parent.iterdir()
        if name.stem in (other.stem, other.name)
        and real(other) not in (real(module), real(place))
        and other.suffix.lower() != SUFFIX
    )


def _is_pair_of_format_1(module: Path, header: Header) -> bool:
    """That format had no labels, so the weights are the module's if their names are."""
    if header.metadata or not _mentions(module, "lazuli.weight") or _mentions(module, DIGEST):
        return False
    try:
        ir = _C.Ir(module.read_bytes(), "")
        return ir.format() == 1 and weight_names(ir) == header.names
    except (RuntimeError, ValueError):
        return False


def belongs_to(module: Path, place: Path) -> bool:
    """Whether a save of `module` wrote the file, and no other module needs it."""
    if not (header := weights_file.header_of(place)):
        return False
    if header.digest:
        # The name does not tell after a pair has been renamed, or through a link to elsewhere.
        is_named = header.names_module(real(module)) and real(place).parent == real(module).parent
        is_own = is_named or _mentions(module, header.digest)
    else:
        is_own = _is_pair_of_format_1(module, header)
    return is_own and not _serves_another(place, header, module)


def holds(place: Path, digest: str) -> bool:
    if (header := weights_file.header_of(place)) and header.digest == digest:
        with contextlib.suppress(OSError, ValueError):
            return weights_file.digest_of(weights_file.read(place)) == digest
    return False


def _is_free(place: Path) -> bool:
    # Hugging Face would take a file of this name for the checkpoint, before shards or a pickle.
    is_reserved = place.name == "model.safetensors" and place.with_name("config.json").exists()
    return not place.exists() and not is_reserved


def choose(module: Path, digest: str) -> tuple[Path, str]:
    """The file, and the suffix by which the module finds it."""
    suffixes = SUFFIX, longer_suffix(module)
    for suffix in suffixes:
        places = beside(module, suffix)[::-1]
        for place in list(filter(os.path.lexists, places)) or places[:1]:
            if _is_free(place) or holds(place, digest) or belongs_to(module, place):
                return place, suffix
    taken = " and ".join(dict.fromkeys(str(beside(module, suffix)[-1]) for suffix in suffixes))
    raise FileExistsError(
        f"the weights of {module} would replace {taken}, which another module or program "
        "needs; choose another name"
    )
