"""The files in the output folder. A run replaces only those that a run wrote."""

import re
from collections.abc import Iterable
from pathlib import Path

from .._replacing import check_writable, write_file

_LOG_HEADING = "What the engines of lazuli bench printed:"
_MARKS = {
    "results.json": r'"lazuli_built":',
    "table.md": r"\A.* threads, PyTorch .*\s+\| Model +\| Mode +\| Engine +\| Result ",
    "chart.svg": r">times as fast as eager<",
    "comparison.json": r'"base_ms":',
    "comparison.md": r"\A\| Model +\| Mode +\| Engine +\| Base, ms ",
    "log.txt": rf"\A{_LOG_HEADING}",
}


def _is_from_a_run(path: Path) -> bool:
    if not path.is_file():
        return False
    return bool(re.search(_MARKS[path.name], path.read_text("utf-8-sig", "replace")))


def prepare(folder: Path, names: Iterable[str]) -> Path:
    """Makes sure that these files and the log may be written, and gives the log."""
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is not a folder")
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / "log.txt"
    paths = [folder / name for name in names]
    # The log of an earlier release has no heading. It is only ever added to.
    if not any(_is_from_a_run(folder / name) for name in ("results.json", "comparison.json")):
        paths.append(log)
    for path in paths:
        check_writable(path)
        if path.is_file() and path.stat().st_size and not _is_from_a_run(path):
            raise FileExistsError(
                f"{path} was not written by lazuli bench; move it, or choose another --output"
            )
    if not log.exists() or not log.stat().st_size:
        write_text(log, _LOG_HEADING)
    return log


def write_text(path: Path, text: str) -> None:
    write_file(path, f"{text}\n".encode(errors="backslashreplace"))
