"""Averages gradients over the processes of a group."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import torch
import torch.distributed as dist
from torch import Tensor, nn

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


def _used_anywhere(weights: Sequence[Tensor], group: dist.ProcessGroup | None) -> list[Tensor]:
    users = torch.tensor([w.grad is not None for w in weights], dtype=torch.int32, device="cpu")
    dist.all_reduce(users, group=group)
    return [weight for weight, count in zip(weights, users.tolist(), strict=True) if count]


def _take_gradient(weight: Tensor) -> Tensor:
    """The step then computes only the bucket, and no second copy of each gradient."""
    gradient, weight.grad = weight.grad, None
    return weight.new_zeros(weight.numel()) if gradient is None else gradient.reshape(-1)


def _hand_out(joined: Tensor, weights: Sequence[Tensor]) -> None:
    for weight, part in zip(weights, joined.split([w.numel() for w in weights]), strict=True):
        weight.grad = part.view(weight.shape)


def _restride_gradient(weight: Tensor) -> None:
    """As autograd lays a gradient out. Fused optimizers walk it and its weight by address."""
    assert weight.grad is not None
    if weight.grad.stride() != weight.stride():
        alike = torch.empty_like(weight)
        if alike.stride() == weight.stride():  # or else the weight has gaps
            weight.grad = alike.copy_(weight.grad)


@torch.no_grad()
def average_gradients(
    model: nn.Module | Iterable[Tensor], group: dist.ProcessGroup | None = None
) -> None:
    """Replaces each gradient of a model, or of some parameters, by its mean over the processes.

    All call it between ``backward`` and the optimizer's step. A missing gradient counts as zero,
    unless all of them miss it.
    """
    parameters = model.parameters() if isinstance(model, nn.Module) else model
    weights = [weight for weight in parameters if weight.requires_grad]
    if any(weight.grad is not None and weight.grad.is_sparse for weight in weights):
        raise NotImplementedError("average_gradients does not take sparse gradients")
    count = dist.get_world_size(group)
    buckets = list(_buckets(_used_anywhere(weights, group)))
    # All are traced before the first is sent, so that one graph computes them.
    joined = [torch.cat([_take_gradient(w) for w in bucket]).div_(count) for bucket in buckets]
    for flat, bucket in zip(joined, buckets, strict=True):
        _hand_out(flat, bucket)
    for flat in joined:
        dist.all_reduce(flat, group=group)
    for bucket in buckets:
        for weight in bucket:
            _restride_gradient(weight)
