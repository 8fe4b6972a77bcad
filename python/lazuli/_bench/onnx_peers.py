"""The peers that take a model as an ONNX file."""

import contextlib
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from .._compat.patching import replaced
from .cases import Case, Step, in_bfloat16, tensors_in


class Flat(nn.Module):
    """ONNX's graphs take and give lists of tensors."""

    def __init__(self, case: Case) -> None:
        super().__init__()
        self.model, self.inputs = case.model, (case.args, case.kwargs)

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        given = iter(tensors)
        args, kwargs = tree_map_only(Tensor, lambda _: next(given), self.inputs)
        return tuple(tensors_in(self.model(*args, **kwargs)))


def _named(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Tensor]:
    """NumPy has no bfloat16, so a peer that computes in that takes float32."""
    return {
        f"input{i}": x.float() if x.dtype == torch.bfloat16 else x
        for i, x in enumerate(tensors_in((args, kwargs)))
    }


@contextlib.contextmanager
def _as_onnx(case: Case) -> Iterator[Path]:
    inputs = _named(case.args, case.kwargs)
    model = Flat(case).eval()
    # The exporter cannot trace Hugging Face's search for packed sequences. The audit would see any.
    masking = sys.modules.get("transformers.masking_utils", SimpleNamespace())
    with (
        tempfile.TemporaryDirectory() as folder,
        replaced(masking, "find_packed_sequence_indices", lambda _: None),
    ):
        path = Path(folder, "model.onnx")
        torch.onnx.export(
            model.float() if in_bfloat16() else model,
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            dynamo=False,
        )
        yield path


def _onnxruntime(case: Case) -> Step:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    with _as_onnx(case) as path:
        session = onnxruntime.InferenceSession(path, options)
    used = [port.name for port in session.get_inputs()]

    def step(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
        inputs = _named(args, kwargs)
        outputs = session.run(None, {name: inputs[name].numpy() for name in used})
        return list(map(torch.from_numpy, outputs))

    return step


def _openvino(case: Case) -> Step:
    import openvino

    options = {
        # By default it would round to bfloat16 wherever the processor can.
        "INFERENCE_PRECISION_HINT": "bf16" if in_bfloat16() else "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "ENABLE_HYPER_THREADING": True,
    }
    with _as_onnx(case) as path:
        model = openvino.Core().compile_model(path, "CPU", options)
    request, given = model.create_infer_request(), _named(case.args, case.kwargs)
    used = [name for port in model.inputs for name in port.names if name in given]

    def step(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
        inputs = _named(args, kwargs)
        arrays = {name: inputs[name].numpy() for name in used}
        outputs = request.infer(arrays, share_inputs=True, share_outputs=True)
        return list(map(torch.from_numpy, outputs.to_tuple()))

    return step


ENGINES = {"onnxruntime": _onnxruntime, "openvino": _openvino}
