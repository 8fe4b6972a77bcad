"""Runs tests on another backend than the CPU's."""

import contextlib
import re
import runpy
from pathlib import Path

import lazuli
import pytest
from lazuli import _backends


@contextlib.contextmanager
def using(name):
    before = _backends._selected
    lazuli.set_backend(name)
    try:
        yield
    finally:
        lazuli.set_backend(before)


def select(backend):
    """`backend` is a name, a library, or a Python file that registers one backend."""
    if backend.endswith(".py"):
        runpy.run_path(backend)
        if len(_backends._added) != 1:
            raise ValueError(f"{backend} should register one backend")
        (backend,) = _backends._added
    elif backend.endswith(".so"):
        lazuli.load_backend(backend, backend)
    lazuli.set_backend(backend)


def expect_failures(items, path):
    """Each line has a test's name, in which `*` is any text, and then perhaps `# a reason`."""
    for line in Path(path).read_text(encoding="utf-8-sig").splitlines():
        name, _, reason = map(str.strip, line.partition("#"))
        pattern = ".*".join(map(re.escape, name.split("*")))
        for item in items:
            if name and re.fullmatch(pattern, item.name):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
