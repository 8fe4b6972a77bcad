"""The patches of the benchmark's own processes, which may not import ``lazuli``."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch

from .patching import replaced


def sampling_in_order() -> AbstractContextManager[None]:
    """Detectors choose their boxes by `randperm`, for which each engine draws other numbers."""
    return replaced(torch, "randperm", lambda count, **options: torch.arange(count, **options))


def watch_mapped_files(note: Callable[[Any], None]) -> None:
    """safetensors maps a file with `from_file`, which Python's audit hooks do not see."""
    original = torch.UntypedStorage.from_file

    def from_file(filename: Any, *args: Any, **kwargs: Any) -> Any:
        note(filename)
        return original(filename, *args, **kwargs)

    setattr(torch.UntypedStorage, "from_file", staticmethod(from_file))  # noqa: B010
