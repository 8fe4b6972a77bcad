"""The files that a user's model is made from, so that a row is not kept after an edit."""

import hashlib
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .._compat.benchmark_patches import watch_mapped_files

_opened: set[str] = set()


def digests(paths: Iterable[str]) -> dict[str, str]:
    """That of a file that cannot be read is empty."""

    def digest(path: str) -> str:
        try:
            with open(path, "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except OSError:
            return ""

    return {path: digest(path) for path in paths}


def _note(path: Any) -> None:
    if isinstance(path, str | bytes | os.PathLike):
        _opened.add(os.path.abspath(os.fsdecode(path)))


def watch() -> None:
    """Notes the files that this process reads from now on."""

    def on_event(event: str, details: tuple[Any, ...]) -> None:
        if event == "open" and details[2] & os.O_ACCMODE == os.O_RDONLY:
            _note(details[0])

    sys.addaudithook(on_event)
    watch_mapped_files(_note)


def _is_local(path: Path) -> bool:
    others = [*map(Path, ("/proc", "/sys")), Path(os.__file__).parent, Path(__file__).parents[1]]
    is_installed = {"site-packages", "dist-packages", "__pycache__"} & set(path.parts)
    return not is_installed and not any(map(path.is_relative_to, others)) and path.is_file()


def seen() -> dict[str, str]:
    """The digests of what was read or imported, apart from Python and its installed packages."""
    for module in list(sys.modules.values()):
        _note(getattr(module, "__dict__", {}).get("__file__"))
    return digests(sorted(path for path in set(_opened) if _is_local(Path(path))))
