"""A module and its weights on disk, which change together or not at all.

Both are drafted first. Renaming the module is the moment of change: its digest then names the new
weights, which a reader finds in their draft until they are renamed too.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes

from torch import Tensor

from lazuli import _C, _replacing
from lazuli._modules import weights_file, weights_place
from lazuli._modules.weights_file import SUFFIX
from lazuli._modules.weights_place import DIGEST, belongs_to, beside, longer_suffix
from lazuli._replacing import drafting, drafts_folder, put_in_place, real

# The module's attribute for the suffix of its weights' file, if that is not the usual one.
_WEIGHTS_SUFFIX = "lazuli.suffix"


class Saved(NamedTuple):
    ir: _C.Ir
    weights: dict[str, Tensor]
    files: list[Path]


def check_destination(path: Path, sources: Iterable[Path] = ()) -> None:
    _replacing.check_writable(path, sources)
    if SUFFIX in (path.suffix.lower(), real(path).suffix.lower()):
        raise ValueError(f"{path}: that suffix is for the weights; use .mlir or .mlirbc")


def _arrivals_of_format_1(path: Path) -> Path:
    """A save in that format moved whole files from this folder, and may have been killed."""
    return path.with_name(f".{path.name}.saving")


def _finish_save_of_format_1(path: Path) -> None:
    if os.path.isdir(folder := _arrivals_of_format_1(path)):
        for target in path, path.with_suffix(SUFFIX):
            if (folder / target.name).exists():
                put_in_place(folder / target.name, target)
        with contextlib.suppress(OSError):
            folder.rmdir()


def _encoded(ir: _C.Ir, path: Path) -> bytes:
    return ir.bytecode() if path.suffix.lower() == ".mlirbc" else ir.text()


def _drafts(target: Path, module: Path) -> Path:
    return drafts_folder(target, real(module).name)


def _drafts_folders(path: Path) -> set[Path]:
    targets = path, *beside(path, SUFFIX), *beside(path, longer_suffix(path))
    return {_drafts(target, path) for target in targets}


def _places(path: Path, ir: _C.Ir) -> list[Path]:
    suffix = ir.attribute(_WEIGHTS_SUFFIX)
    return beside(path, os.fsdecode(unquote_to_bytes(suffix)) if suffix else SUFFIX)


def _digest_in(ir: _C.Ir) -> str | None:
    if (digest := ir.attribute(DIGEST)) is None:
        return None
    if not digest.isalnum():
        raise ValueError(f"its {DIGEST} is damaged")
    return digest.decode()


def _awaited_drafts(path: Path) -> dict[Path, Path]:
    """By place, the weights of a save that ended between its two renames."""
    if any(map(os.path.exists, _drafts_folders(path))):
        with contextlib.suppress(OSError, RuntimeError, ValueError):
            ir = _C.Ir(path.read_bytes(), "")
            if digest := _digest_in(ir):
                drafts = {place: _drafts(place, path) / digest for place in _places(path, ir)}
                return {place: draft for place, draft in drafts.items() if draft.exists()}
    return {}


def _finish_replacing_format_1(path: Path) -> None:
    """Its weights have no label, so with the old module gone they would pass for a stranger's."""
    for place, draft in _awaited_drafts(path).items():
        old, new = weights_file.header_of(place), weights_file.header_of(draft)
        if old and new and not old.metadata and old.names == new.names:
            put_in_place(draft, place)


def _clear_drafts(path: Path, kept: Iterable[Path] = ()) -> None:
    for folder in _drafts_folders(path) - {draft.parent for draft in kept}:
        _replacing.clear_drafts(folder)


def _replace_pair(path: Path, ir: _C.Ir, weights: Mapping[str, Tensor]) -> None:
    draft = _drafts(path, path) / "module"
    moves, superseded = [(draft, path)], None
    if weights:
        digest = weights_file.digest_of(weights)
        place, suffix = weights_place.choose(path, digest)
        ir = ir.with_attribute(DIGEST, digest)
        if suffix != SUFFIX:
            ir = ir.with_attribute(_WEIGHTS_SUFFIX, quote(os.fsencode(suffix)))
        spare = real(path).with_suffix(longer_suffix(path))
        if real(place) != spare and not os.path.islink(spare) and belongs_to(path, spare):
            superseded = spare
        if not weights_place.holds(place, digest):
            _replacing.check_writable(place)
            partial = _drafts(place, path) / "weights"
            with drafting(partial, like=place if place.exists() else path):
                weights_file.write(partial, weights, digest, real(path))
            moves.append((partial.replace(partial.with_name(digest)), place))
    with drafting(draft, like=path):
        draft.write_bytes(_encoded(ir, path))
    for move in moves:
        put_in_place(*move)
    if superseded:
        superseded.unlink(missing_ok=True)


def write(path: Path, ir: _C.Ir, weights: Mapping[str, Tensor]) -> None:
    check_destination(path)
    if _replacing.is_stream(path):
        if weights:
            raise ValueError(f"{path} is a pipe or a device, so the weights cannot go beside it")
        return _replacing.write_file(path, _encoded(ir, path))
    with _replacing.locked(real(path).parent):
        _finish_save_of_format_1(path)
        _finish_replacing_format_1(path)
        try:
            _replace_pair(path, ir, weights)
        except BaseException:
            _clear_drafts(path, kept=_awaited_drafts(path).values())
            raise
        _clear_drafts(path)


def _weights_with_digest(path: Path, places: list[Path], digest: str) -> dict[str, Tensor]:
    files = [*(_drafts(place, path) / digest for place in places), *places]
    digests = {file: header.digest for file in files if (header := weights_file.header_of(file))}
    if own := [file for file in digests if digests[file] == digest]:
        weights = weights_file.read(own[0])
        if weights_file.digest_of(weights) != digest:
            raise ValueError(f"{own[0]} has been damaged or changed since it was saved")
        return weights
    file = next(filter(Path.exists, places), places[-1])
    if digests.get(file):
        raise ValueError(f"{file} holds the weights of another module, or of another save")
    return weights_file.read(file)


def _read_pair(path: Path) -> Saved:
    def newest(file: Path) -> Path:
        arrival = _arrivals_of_format_1(path) / file.name
        return arrival if os.path.exists(arrival) else file

    if (content := newest(path).read_bytes()).startswith(b"\x89LAZULI"):
        raise ValueError("it is a built file, which lazuli-run and lazuli_runtime.load take")
    ir = _C.Ir(content, os.fsencode(path).decode(errors="replace"))
    digest, places = _digest_in(ir), _places(path, ir)
    if digest:
        ir = ir.with_attribute(DIGEST, None).with_attribute(_WEIGHTS_SUFFIX, None)
    if not (names := weights_place.weight_names(ir)):
        return Saved(ir, {}, [path])
    if digest:
        weights = _weights_with_digest(path, places, digest)
    else:
        weights = weights_file.read(next(filter(Path.exists, map(newest, places)), places[-1]))
    if extra := weights.keys() - names:
        raise ValueError(f"its weights' file has {min(extra)}, which is no weight of the module")
    return Saved(ir, weights, [path, *places])


def read(path: Path) -> Saved:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder")
    if _replacing.is_stream(path):
        return _read_pair(path)
    with _replacing.locked(real(path).parent, fcntl.LOCK_SH):
        return _read_pair(path)
