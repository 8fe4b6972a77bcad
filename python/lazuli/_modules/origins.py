"""Which of the model's tensors a module's weight was taken from."""

import weakref
from typing import Any, NamedTuple

from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef


class Origin(NamedTuple):
    """Equal in two exports of one tensor. It keeps no memory alive."""

    identity: tuple[Any, ...]
    #: Its name is Lazuli's invention, and so says nothing about what the user meant.
    is_anonymous: bool = False


def of_tensor(tensor: Tensor, is_anonymous: bool = False) -> Origin:
    place = tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype
    return Origin((StorageWeakRef(tensor.untyped_storage()), place), is_anonymous)


def of_part(owner: object, weight: Tensor, key: str) -> Origin:
    """For what an export makes anew each time, such as an optimizer's state for a weight."""
    return Origin((*of_tensor(weight).identity, weakref.ref(owner), key), is_anonymous=True)
