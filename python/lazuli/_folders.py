"""Tells the user's own code from that of libraries, by the file that it is in."""

import os
import site
import sysconfig
from pathlib import Path

import torch


def _prefixes(*folders: str | Path) -> tuple[str, ...]:
    return tuple(f"{folder}{os.sep}" for folder in folders)


FRAMEWORK = _prefixes(Path(torch.__file__).parent, Path(__file__).parent)
INSTALLED = _prefixes(
    sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()
)
