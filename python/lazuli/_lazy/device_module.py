"""``torch.lazy``, where PyTorch looks for a device's functions, as it does in ``torch.cuda``.

The lazy device draws its random keys from the CPU's generator, so it has that one's state.
"""

import contextlib
from collections.abc import Iterator

import torch
import torch._lazy
from torch import Tensor

from lazuli import _C, _backends

_Device = torch.device | str | int

manual_seed = manual_seed_all = torch.default_generator.manual_seed


def is_available() -> bool:
    return True


def device_count() -> int:
    return _C.device_count()


def current_device() -> int:
    return _C.current_device()


def set_device(device: _Device) -> None:
    """Chooses what ``"lazy"`` means in this thread."""
    place = torch.device("lazy", device) if isinstance(device, int) else torch.device(device)
    if place.type != "lazy":
        raise ValueError(f"expected a lazy device, not {place}")
    _C.set_device(current_device() if place.index is None else place.index)


@contextlib.contextmanager
def device(device: _Device | None) -> Iterator[None]:
    before = current_device()
    set_device("lazy" if device in (None, -1) else device)
    try:
        yield
    finally:
        _C.set_device(min(before, device_count() - 1))


def synchronize(device: object = None) -> None:
    torch._lazy.mark_step()
    _backends.synchronize()


def get_rng_state(device: object = None) -> Tensor:
    return torch.get_rng_state()


def set_rng_state(new_state: Tensor, device: object = None) -> None:
    torch.set_rng_state(new_state)
