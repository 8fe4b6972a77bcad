"""Averages gradients over the processes of a group."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import torch
import torch.distributed as dist
from torch import Tensor, nn

from lazuli import _C

# A gradient of this size is worth a collective of its own. Smaller ones are joined.
_LARGE_BYTES = 1 << 20
_BUCKET_BYTES = 25 << 20


def _buckets(tensors: Iterable[Tensor]) -> Iterator[list[Tensor]]:
    kinds = defaultdict(list)
    for tensor in tensors:
        kinds[tensor.device, tensor.dtype].append(tensor)
    for alike in kinds.values():
        bucket, size = list[Tensor](), 0
        for tensor in alike:
            if bucket and size + tensor.nbytes > _BUCKET_BYTES:
                yield bucket
                bucket, size = [], 0
            bucket.append(tensor)
            size += tensor.nbytes
        yield bucket


def _used_anywhere(weights: Sequence[Tensor], group: dist.ProcessGroup | None) -> set[Tensor]:
    users = torch.tensor([w.grad is not None for w in weights], dtype=torch.int32, device="cpu")
    dist.all_reduce(users, group=group)
    return {weight for weight, count in zip(weights, users.tolist(), strict=True) if count}


def _joined_gradients(weights: Sequence[Tensor]) -> Tensor:
    return torch.cat(
        [w.new_zeros(w.numel()) if w.grad is None else w.grad.flatten() for w in weights]
    )


def _separate_gradients(weights: Iterable[Tensor]) -> None:
    """Each then lies alike in all processes, as autograd lays it out, and shares no memory."""
    seen = set()
    for weight in weights:
        if (given := weight.grad) is None:
            continue
        alike, place = torch.empty_like(weight), (weight.device, given.data_ptr())
        fills_storage = given.untyped_storage().nbytes() == given.nbytes
        if given.stride() != alike.stride() or not fills_storage or place in seen:
            weight.grad = alike.copy_(given)
        seen.add(place)


def _gradient_or_zeros(weight: Tensor) -> Tensor:
    if weight.grad is None:
        weight.grad = torch.zeros_like(weight)
    return weight.grad


def _sum_in_place(tensors: Iterable[Tensor], group: dist.ProcessGroup | None) -> None:
    """Each is sent once it is ready, while the graph that makes them goes on. All must be dense."""
    works, copies = [], []
    for tensor in tensors:
        memory = _C.lend(tensor) if tensor.device.type == "lazy" else tensor
        if memory is None:
            copies.append((tensor, memory := tensor.cpu()))
        flat = memory.as_strided([memory.numel()], [1])
        works.append(dist.all_reduce(flat, group=group, async_op=True))
    for work in filter(None, works):
        work.wait()
    for tensor, memory in copies:
        tensor.copy_(memory)


@torch.no_grad()
def average_gradients(
    model: nn.Module | Iterable[Tensor], group: dist.ProcessGroup | None = None
) -> None:
    """Replaces each gradient of a model, or of some parameters, by its mean over the processes.

    All call it between ``backward`` and the optimizer's step. A missing gradient counts as zero,
    unless all of them miss it.
    """
    parameters = model.parameters() if isinstance(model, nn.Module) else model
    weights = [weight for weight in dict.fromkeys(parameters) if weight.requires_grad]
    if any(weight.grad is not None and weight.grad.is_sparse for weight in weights):
        raise NotImplementedError("average_gradients does not take sparse gradients")
    count = dist.get_world_size(group)
    # Backward makes the last layer's gradients first.
    large = [weight for weight in reversed(weights) if weight.nbytes >= _LARGE_BYTES]
    buckets = list(_buckets(weight for weight in weights if weight.nbytes < _LARGE_BYTES))
    _separate_gradients(large)
    joined = list(map(_joined_gradients, buckets))
    # Dividing first would hold every gradient up until the graph's end. But a sum in float16 could
    # overflow.
    for part in *(weight.grad for weight in large), *joined:
        if part is not None and part.dtype == torch.float16:
            part.div_(count)
    # Before any collective, so that a process whose step fails can try again.
    if any(weight.device.type == "lazy" for weight in weights):
        _C.start_pending()
    used = _used_anywhere(weights, group)
    parts = [_gradient_or_zeros(weight) for weight in large if weight in used] + joined
    _sum_in_place(parts, group)
    for part in parts:
        if part.dtype != torch.float16:
            part.div_(count)
    for flat, bucket in zip(joined, buckets, strict=True):
        for weight, part in zip(bucket, flat.split([w.numel() for w in bucket]), strict=True):
            if weight in used:
                weight.grad = torch.empty_like(weight).copy_(part.view(weight.shape))
