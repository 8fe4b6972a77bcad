"""Replaces PyTorch's attention by one op with dropout, before autograd takes it apart."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from lazuli._fx import nodes

_PARAMETERS = (
    "Tensor query, Tensor key, Tensor value, Tensor? mask, float p, bool causal, float? scale, "
    "Tensor seed"
)

torch.library.define("lazuli::keyed_attention", f"({_PARAMETERS}) -> Tensor")
torch.library.define(
    "lazuli::keyed_attention_backward", f"(Tensor grad, {_PARAMETERS}) -> (Tensor, Tensor, Tensor)"
)


def _fake(query: Tensor, key: Tensor, value: Tensor, mask: Any, p: float, *_: Any) -> Tensor:
    if p == 0 and query.shape[-1] == value.shape[-1]:
        return torch.empty_like(query)
    return query.new_empty(*query.shape[:-1], value.shape[-1])


def _fake_gradients(
    grad: Tensor, query: Tensor, key: Tensor, value: Tensor, mask: Any, p: float, *_: Any
) -> tuple[Tensor, ...]:
    """Eager's fused kernel, which serves without dropout, lays them out token by token."""
    tensors = query, key, value
    if p == 0 and query.shape[-1] == value.shape[-1]:
        return tuple(x.new_empty(x.transpose(1, 2).shape).transpose(1, 2) for x in tensors)
    return tuple(map(torch.empty_like, tensors))


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:4], inputs[-1])
    ctx.options = inputs[4:-1]


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    *tensors, seed = ctx.saved_tensors
    return *torch.ops.lazuli.keyed_attention_backward(grad, *tensors, *ctx.options, seed), *[
        None
    ] * 5


torch.library.register_fake("lazuli::keyed_attention", _fake)
torch.library.register_fake("lazuli::keyed_attention_backward", _fake_gradients)
torch.library.register_autograd("lazuli::keyed_attention", _backward, setup_context=_save)


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    def serves_all_heads(x: Tensor) -> bool:
        heads = x.shape[1]
        return heads == query.shape[1] or (enable_gqa and heads > 0 and query.shape[1] % heads == 0)

    tensors = query, key, value
    is_plain = (
        all(
            x.dim() == 4 and x.device.type in nodes.device_types and x.dtype == query.dtype
            for x in tensors
        )
        and all(x.shape[0] == query.shape[0] and serves_all_heads(x) for x in tensors)
        and not torch._C._are_functorch_transforms_active()
        and (
            attn_mask is None
            or (attn_mask.dtype in (torch.bool, query.dtype) and not attn_mask.requires_grad)
        )
        and isinstance(dropout_p, float | int)
        and isinstance(scale, float | int | None)
        and torch.backends.cuda.flash_sdp_enabled()
        and not torch.is_autocast_enabled(query.device.type)
    )
    if not is_plain:
        return scaled_dot_product_attention(
            *tensors, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )
    seed = torch.randint(2**62, ()) if dropout_p else torch.zeros((), dtype=torch.int64)
    return torch.ops.lazuli.keyed_attention(*tensors, attn_mask, dropout_p, is_causal, scale, seed)


#: Only for tracing, since PyTorch cannot run the op.
SUBSTITUTES = {scaled_dot_product_attention: _attention}
