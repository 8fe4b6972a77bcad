"""``torch.lazy``, where PyTorch looks for a device's functions, as it does in ``torch.cuda``.

The lazy device draws its random keys from the CPU's generator, so it has that one's state.
"""

import contextlib

import torch
import torch._lazy
from torch import Tensor

manual_seed = manual_seed_all = torch.default_generator.manual_seed


def is_available() -> bool:
    return True


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def device(device: object) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext()


def synchronize(device: object = None) -> None:
    torch._lazy.mark_step()


def get_rng_state(device: object = None) -> Tensor:
    return torch.get_rng_state()


def set_rng_state(new_state: Tensor, device: object = None) -> None:
    torch.set_rng_state(new_state)
