"""The command ``lazuli cache``. The entries are written by ``src/backends/disk_cache.cpp``."""

from contextlib import suppress
from pathlib import Path

from lazuli import _C


def _entries() -> dict[Path, int]:
    sizes = {}
    for path in _C.cached_files():
        with suppress(FileNotFoundError):  # another process may be pruning
            sizes[path] = path.stat().st_size
    return sizes


def _summary(entries: dict[Path, int]) -> str:
    folder = _C.cache_folder() or "no folder, since there is no home; set LAZULI_CACHE_DIR"
    return f"{len(entries)} kernels, {sum(entries.values()) / 1e6:.1f} MB, in {folder}"


def describe() -> str:
    return _summary(_entries())


def clear() -> str:
    """Removes the entries alone, since the user may have named a folder that holds more."""
    entries = _entries()
    for path in entries:
        path.unlink(missing_ok=True)
    return f"Removed {_summary(entries)}"
