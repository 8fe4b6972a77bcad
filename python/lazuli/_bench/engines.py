"""Each engine turns a case into a step, which takes CPU tensors and gives finished ones."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from . import generation, llama_peer, onnx_peers
from .cases import Case, Step, loss_of, peers_device, tensors_in

LEARNING_RATE = 1e-5


def _step(
    model: nn.Module,
    forward: Callable[..., Any],
    device: str | None = None,
    wrap_update: Callable[[Any], Any] = lambda update: update,
    fused: bool | None = None,
) -> Step:
    device = device or peers_device()
    model.to(device)
    # By default only cuDNN would round to TF32, and no other engine does.
    torch.backends.cudnn.allow_tf32 = False

    def run(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        args, kwargs = tree_map_only(Tensor, lambda x: x.to(device), (args, kwargs))
        return forward(*args, **kwargs)

    def finish(output: Any) -> list[Tensor]:
        if device == "lazy":
            sys.modules["lazuli"].mark_step()
        return [y.detach().cpu() for y in tensors_in(output)]

    if not model.training:
        return torch.no_grad()(lambda args, kwargs: finish(run(args, kwargs)))
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=fused)
    update = wrap_update(optimizer.step)

    def train(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
        optimizer.zero_grad()
        loss = loss_of(run(args, kwargs))
        loss.backward()
        update()
        return finish(loss)

    return train


def _eager(case: Case) -> Step:
    return _step(case.model, case.model)


def _make_filters_channels_last(model: nn.Module) -> None:
    for weight in model.parameters():
        if weight.dim() == 4:
            weight.data = weight.data.contiguous(memory_format=torch.channels_last)


def _tuned(case: Case) -> Step:
    _make_filters_channels_last(case.model)
    return _step(case.model, case.model, fused=True)


def _inductor(case: Case) -> Step:
    import torch._inductor.config

    torch._inductor.config.freezing = not case.model.training
    _make_filters_channels_last(case.model)
    return _step(case.model, torch.compile(case.model), fused=True)


def _lazy(case: Case) -> Step:
    import lazuli  # noqa: F401

    return _step(case.model, case.model, "lazy")


def _capture(case: Case) -> Step:
    import lazuli

    return _step(case.model, lazuli.capture(case.model.to("lazy")), "lazy")


def _compile(case: Case) -> Step:
    import lazuli  # noqa: F401

    compiled = torch.compile(backend="lazuli")
    return _step(case.model, compiled(case.model), wrap_update=compiled)


_IN_PYTORCH = {"eager": _eager, "tuned": _tuned, "inductor": _inductor}
#: By mode.
ENGINES: dict[str, Mapping[str, Callable[[Case], Step]]] = {
    "eval": {
        **_IN_PYTORCH,
        **onnx_peers.ENGINES,
        "lazy": _lazy,
        "capture": _capture,
        "compile": _compile,
    },
    "train": {**_IN_PYTORCH, "lazy": _lazy, "compile": _compile},
    "generate": generation.ENGINES | llama_peer.ENGINES,
}
#: The packages that the optional peers need.
NEEDS = {name: [name] for name in onnx_peers.ENGINES} | {
    name: ["llama_cpp", "gguf"] for name in llama_peer.ENGINES
}
