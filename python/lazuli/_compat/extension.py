"""Imports, as ``lazuli._C``, the extension that was built for the PyTorch that is installed."""

import importlib
import importlib.metadata
import platform
import shlex
import sys
from pathlib import Path

import torch

from lazuli._compat.releases import SUPPORTED, release_of

_PREFIX = "torch-"
_PATH = sys.modules["lazuli"].__path__
FOLDERS = {
    folder.name.removeprefix(_PREFIX): folder
    for root in _PATH
    for folder in sorted(Path(root).glob(f"{_PREFIX}*"))
    if any(folder.glob("_C.*"))
}


def _refusal(cause: str) -> ImportError:
    return ImportError(
        f"Lazuli {importlib.metadata.version('torch-lazuli')} on Python "
        f"{platform.python_version()} cannot run with PyTorch {torch.__version__}: {cause}. "
        f"Lazuli can be built for PyTorch {', '.join(SUPPORTED)}. To build it for yours, run "
        f"`make install PYTHON={shlex.quote(sys.executable)}` in a checkout of Lazuli."
    )


def _load() -> None:
    folder = FOLDERS.get(release_of(torch.__version__))
    if not folder:
        raise _refusal(f"it was built for {', '.join(FOLDERS) or 'none'}")
    _PATH.append(str(folder))
    try:
        importlib.import_module("lazuli._C")
    except ImportError as error:
        raise _refusal(f"its extension does not load ({error})") from None


_load()
