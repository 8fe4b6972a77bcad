"""Each engine turns a case into a step, which takes CPU tensors and gives finished ones."""

import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from .._compat.patching import replaced
from . import generation, llama_peer
from .cases import Case, loss_of, peers_device, tensors_in

Step = Callable[[tuple[Any, ...], dict[str, Any]], list[Tensor]]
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


def _inductor(case: Case) -> Step:
    import torch._inductor.config

    torch._inductor.config.freezing = not case.model.training
    for weight in case.model.parameters():
        if weight.dim() == 4:
            weight.data = weight.data.contiguous(memory_format=torch.channels_last)
    return _step(case.model, torch.compile(case.model), fused=True)


def _lazy(case: Case) -> Step:
    import lazuli  # noqa: F401

    return _step(case.model, case.model, "lazy")


def _compile(case: Case) -> Step:
    import lazuli  # noqa: F401

    compiled = torch.compile(backend="lazuli")
    return _step(case.model, compiled(case.model), wrap_update=compiled)


class _Flat(nn.Module):
    """ONNX's graphs take and give lists of tensors."""

    def __init__(self, case: Case) -> None:
        super().__init__()
        self.model, self.inputs = case.model, (case.args, case.kwargs)

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        given = iter(tensors)
        args, kwargs = tree_map_only(Tensor, lambda _: next(given), self.inputs)
        return tuple(tensors_in(self.model(*args, **kwargs)))


def _onnxruntime(case: Case) -> Step:
    import onnxruntime

    examples = tuple(tensors_in((case.args, case.kwargs)))
    names = [f"input{i}" for i in range(len(examples))]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # The exporter cannot trace Hugging Face's search for packed sequences. The audit would see any.
    masking = sys.modules.get("transformers.masking_utils", SimpleNamespace())
    with (
        tempfile.TemporaryDirectory() as folder,
        replaced(masking, "find_packed_sequence_indices", lambda _: None),
    ):
        path = Path(folder, "model.onnx")
        torch.onnx.export(_Flat(case).eval(), examples, path, input_names=names, dynamo=False)
        session = onnxruntime.InferenceSession(path, options)
    used = [port.name for port in session.get_inputs()]

    def step(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
        inputs = dict(zip(names, tensors_in((args, kwargs)), strict=True))
        outputs = session.run(None, {name: inputs[name].numpy() for name in used})
        return list(map(torch.from_numpy, outputs))

    return step


_FOR_TRAINING = {
    "eager": _eager,
    "inductor": _inductor,
    "lazy": _lazy,
    "compile": _compile,
}
#: By mode.
ENGINES: dict[str, Mapping[str, Callable[[Case], Step]]] = {
    "eval": {"eager": _eager, "inductor": _inductor, "onnxruntime": _onnxruntime} | _FOR_TRAINING,
    "train": _FOR_TRAINING,
    "generate": generation.ENGINES | llama_peer.ENGINES,
}
#: The packages that the optional peers need.
NEEDS = {"onnxruntime": ["onnxruntime"]} | {
    name: ["llama_cpp", "gguf"] for name in llama_peer.ENGINES
}
