"""Finds the installed PJRT plug-ins where JAX would, without importing one."""

import contextlib
import importlib.metadata
import importlib.util
import os
import pkgutil
import re
from collections.abc import Iterator
from pathlib import Path

_GROUPS = "jax_plugins", "xla_plugins"
_LOG_LEVEL = "TF_CPP_MIN_LOG_LEVEL"
EXTRAS = {"cuda": "cuda", "xla_cpu": "xla"}


def _packages() -> Iterator[tuple[str, str]]:
    """Each with the name of its plug-in."""
    for group in _GROUPS:
        namespace = importlib.util.find_spec(group)
        folders = list(namespace.submodule_search_locations or ()) if namespace else []
        yield from ((each.name, f"{group}.{each.name}") for each in pkgutil.iter_modules(folders))
        points = importlib.metadata.entry_points(group=group)
        yield from ((point.name, point.module) for point in points)


def _library_in(package: str) -> Path | None:
    top, *rest = package.split(".")
    found = importlib.util.find_spec(top)
    folders = (found.submodule_search_locations or ()) if found else ()
    libraries = (file for folder in folders for file in Path(folder, *rest).glob("*.so"))
    return max(libraries, key=lambda file: file.stat().st_size, default=None)


def _backend_name(plugin: str) -> str:
    """`xla_cuda13` is `cuda`, and `xla_cpu_pjrt` is `xla_cpu`."""
    return re.sub(r"^xla_([a-z]+)\d+$", r"\1", re.sub("_(pjrt|plugin)$", "", plugin))


def installed() -> dict[str, Path]:
    """The library of each, by the name of its backend."""
    libraries = {_backend_name(name): _library_in(package) for name, package in sorted(_packages())}
    for entry in filter(str.strip, os.environ.get("PJRT_NAMES_AND_LIBRARY_PATHS", "").split(",")):
        name, colon, path = map(str.strip, entry.partition(":"))
        if not colon:
            raise ValueError(f"PJRT_NAMES_AND_LIBRARY_PATHS takes NAME:PATH, not {entry!r}")
        libraries[name] = Path(path)
    return {name: library for name, library in libraries.items() if library}


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """XLA reads the variable as it loads, and without it writes remarks to stderr."""
    with contextlib.ExitStack() as stack:
        if _LOG_LEVEL not in os.environ:
            os.environ[_LOG_LEVEL] = "1"
            stack.callback(os.environ.pop, _LOG_LEVEL, None)
        yield


def how_to_install(name: str) -> str | None:
    return f'pip install "torch-lazuli[{EXTRAS[name]}]"' if name in EXTRAS else None


def what_it_needs(name: str) -> str:
    """For a plug-in that is installed, and does not start."""
    if name == "cuda":
        return (
            "It needs an NVIDIA GPU with a driver for CUDA 13 (`nvidia-smi` shows both), and the "
            f"libraries from `{how_to_install(name)}`."
        )
    return "Check that its device is present, and install that device's driver."
