"""Tells the user's own code from that of libraries, by the file that it is in."""

import itertools
import os
import site
import sys
import sysconfig
import traceback
from collections.abc import Collection
from pathlib import Path

import torch


def _prefixes(*folders: str | Path) -> tuple[str, ...]:
    return tuple(f"{folder}{os.sep}" for folder in folders)


FRAMEWORK = _prefixes(Path(torch.__file__).parent, Path(__file__).parent)
INSTALLED = _prefixes(
    sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()
)
# Between a call on a tensor and a `TorchFunctionMode` that sees it.
MODE_FRAMES = "handle_torch_function", "__torch_function__"


def calling_file(inner_files: Collection[str], skipped: Collection[str] = ()) -> str:
    """Of the code that called into `inner_files`, past the functions named in `skipped`."""
    codes = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe(1)))
    outer = itertools.dropwhile(lambda code: code.co_filename in inner_files, codes)
    return next(code.co_filename for code in outer if code.co_name not in skipped)
