"""Carries one run's choices in ReLU and max pooling over to another, where they are ties.

An input of 1e-8 may be -1e-8 in another order of summing. ReLU's output hardly differs, but its
gradient is 1 or 0, and one such element can move a network's gradients by 1e-3. Both are right.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

# Of the root mean square of the layer's input.
_TIE = 1e-5


@contextlib.contextmanager
def _hooked(model: nn.Module, hook: Callable[[Any, tuple[Tensor]], Any]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for layer in model.modules():
            if isinstance(layer, nn.ReLU | nn.MaxPool2d):
                stack.enter_context(layer.register_forward_pre_hook(hook))
        yield


def inputs_during(model: nn.Module, run: Callable[[], Any]) -> list[Tensor]:
    """What each layer that chooses was given, in the order of the calls."""
    inputs: list[Tensor] = []
    torch.compiler.reset()  # Dynamo does not see new hooks
    with _hooked(model, lambda _, args: inputs.append(args[0].detach().clone())):
        run()
    return [x.cpu() for x in inputs]


def _disputed(layer: nn.ReLU | nn.MaxPool2d, ours: Tensor, theirs: Tensor) -> Tensor:
    """The elements that one side chooses in place of the other's choice."""
    if isinstance(layer, nn.ReLU):
        return (ours > 0) != (theirs > 0)
    window = layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.ceil_mode
    a, b = (max_pool2d(x, *window, return_indices=True)[1].flatten(-2) for x in (ours, theirs))
    disputes = torch.zeros_like(ours.flatten(-2))
    for chosen in (a, b):
        disputes.scatter_add_(-1, chosen, (a != b).to(ours.dtype))
    return disputes.reshape(ours.shape) > 0


def chosen_as_for(
    inputs: list[Tensor], model: nn.Module
) -> contextlib.AbstractContextManager[None]:
    """Moves the disputed elements to the values in `inputs`, if that is within rounding."""
    remaining = iter(inputs)

    def nudge(layer: nn.ReLU | nn.MaxPool2d, args: tuple[Tensor]) -> Tensor | None:
        ours, theirs = args[0].detach(), next(remaining, None)
        if theirs is None or theirs.shape != ours.shape:
            return None
        is_near = (theirs - ours).abs() <= _TIE * ours.square().mean().sqrt()
        return args[0] + torch.where(is_near & _disputed(layer, ours, theirs), theirs - ours, 0)

    return _hooked(model, nudge)
