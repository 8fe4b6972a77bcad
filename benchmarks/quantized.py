"""Times int8 ResNet-50, MobileNetV2 and BERT beside ONNX Runtime and OpenVINO.

Each peer runs two files, and the faster counts: the graph that torchao has quantized, and the model
as ONNX Runtime's own tool quantizes it, whose patterns the peers know best.
It needs `pip install torchao openvino`.
"""

import argparse
import copy
import itertools
import logging
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lazuli
import onnxruntime
import openvino
import torch
import transformers
from lazuli._bench import cases, quantizing
from onnxruntime import quantization
from torch import Tensor, nn
from torch.onnx import symbolic_helper

Step = Callable[[], Any]
MODELS = {"resnet50": "static-int8", "mobilenet_v2": "static-int8", "bert": "dynamic-int8"}


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bert = transformers.BertModel(transformers.BertConfig(), add_pooling_layer=False)

    def forward(self, ids: Tensor) -> Any:
        return self.bert(ids).last_hidden_state


def build(name: str) -> tuple[nn.Module, Tensor]:
    """For one image of 224x224, or 128 tokens."""
    if name == "bert":
        torch.manual_seed(0)
        return Encoder().eval(), torch.randint(30000, (1, 128))
    case = cases.load(name, "eval")
    return case.model.model, case.args[0][:1]


def teach_onnx_the_quantized_ops() -> None:
    def grid(graph: Any, scale: Any, zero: Any, dtype: Any) -> list[Any]:
        kind = {0: torch.uint8, 1: torch.int8}[symbolic_helper._get_const(dtype, "i", "dtype")]
        return [
            graph.op("Constant", value_t=value.node().t("value").to(wanted))
            for value, wanted in [(scale, torch.float32), (zero, kind)]
        ]

    def by_tensor(op: str) -> Callable[..., Any]:
        return lambda graph, x, scale, zero, _low, _high, dtype, *_: graph.op(
            op, x, *grid(graph, scale, zero, dtype)
        )

    def by_channel(graph: Any, x: Any, scales: Any, zeros: Any, *_: Any) -> Any:
        return graph.op("DequantizeLinear", x, scales, graph.op("Cast", zeros, to_i=3), axis_i=0)

    for name, symbolic in {
        "quantized_decomposed::quantize_per_tensor": by_tensor("QuantizeLinear"),
        "quantized_decomposed::dequantize_per_tensor": by_tensor("DequantizeLinear"),
        "quantized_decomposed::dequantize_per_channel": by_channel,
        "aten::_int_mm": lambda graph, a, b: graph.op("MatMulInteger", a, b),
    }.items():
        torch.onnx.register_custom_op_symbolic(name, symbolic, 17)


class DynamicLinear(nn.Module):
    """torchao's arithmetic on plain tensors, which ONNX's exporter can trace."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.integers, self.scales = (
            nn.Buffer(layer.weight.qdata.T.contiguous()),
            nn.Buffer(layer.weight.scale.flatten()),
        )
        self.bias = layer.bias

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, -2)
        scale = (rows.abs().amax(1, keepdim=True) / 127.5).clamp(min=torch.finfo().eps)
        integers = (rows * (1 / scale)).round().clamp(-128, 127).to(torch.int8)
        y = torch._int_mm(integers, self.integers).float() * scale * self.scales + self.bias
        return y.view(*x.shape[:-1], -1)


def onnx_files(plain: nn.Module, quantized: nn.Module, x: Tensor, folder: Path) -> dict[str, Path]:
    files = {"torchao's": folder / "same.onnx", "ONNX Runtime's": folder / "own.onnx"}
    same = copy.deepcopy(quantized)
    for name, layer in list(same.named_modules()):
        if hasattr(getattr(layer, "weight", None), "qdata"):
            same.set_submodule(name, DynamicLinear(layer))
    for model, path in (same, files["torchao's"]), (plain, folder / "plain.onnx"):
        torch.onnx.export(
            model,
            (x,),
            path,
            input_names=["x"],
            dynamo=False,
            opset_version=17,
            training=torch.onnx.TrainingMode.PRESERVE,
        )
    paths = folder / "plain.onnx", files["ONNX Runtime's"]
    if not x.is_floating_point():
        quantization.quantize_dynamic(*paths, op_types_to_quantize=["MatMul"], per_channel=True)
        return files

    class Calibration(quantization.CalibrationDataReader):
        batches = iter([{"x": x.numpy()}])

        def get_next(self) -> Any:
            return next(self.batches, None)

    quantization.quant_pre_process(paths[0], paths[0], skip_symbolic_shape=True)
    quantization.quantize_static(
        *paths, Calibration(), per_channel=True, activation_type=quantization.QuantType.QUInt8
    )
    return files


def peers(path: Path, x: Tensor) -> dict[str, Step]:
    threads, options = torch.get_num_threads(), onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(path, options)
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_HYPER_THREADING": True,
        "ENABLE_CPU_PINNING": False,
    }
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return {
        "ONNX Runtime": lambda: session.run(None, {"x": x.numpy()})[0],
        "OpenVINO": lambda: request.infer([x.numpy()], share_inputs=True, share_outputs=True)[0],
    }


def ours(model: nn.Module, x: Tensor) -> dict[str, Step]:
    moved = copy.deepcopy(model).to("lazy")
    captured, compiled = lazuli.capture(moved), torch.compile(model, backend="lazuli")
    return {
        "Lazy": lambda: moved(x.to("lazy")).cpu(),
        "Captured": lambda: captured(x.to("lazy")).cpu(),
        "`torch.compile`": lambda: compiled(x),
    }


def milliseconds(step: Step) -> float:
    time.sleep(0.2)  # the last engine's threads stop spinning
    times = [time.perf_counter()]
    while len(times) < 4 or times[-1] - times[0] < 0.4:
        step()
        times.append(time.perf_counter())
    return 1e3 * statistics.median(b - a for a, b in itertools.pairwise(times))


@torch.no_grad()
def measure(name: str, rounds: int) -> None:
    plain, x = build(name)
    model = quantizing.quantized(copy.deepcopy(plain), MODELS[name], (x,))
    expected, own = model(x), ours(model, x)
    with tempfile.TemporaryDirectory() as folder:
        files = onnx_files(plain, model, x, Path(folder))
        theirs = {
            f"{peer}, {whose}": step
            for whose, path in files.items()
            for peer, step in peers(path, x).items()
        }
    steps = own | theirs
    results = {
        engine: [torch.as_tensor(step()) for _ in range(5)][-1] for engine, step in steps.items()
    }
    turns = [[milliseconds(step) for step in steps.values()] for _ in range(rounds)]
    medians = dict(zip(steps, map(statistics.median, zip(*turns, strict=True)), strict=True))
    fastest = min(medians[engine] for engine in theirs)
    for engine, median in medians.items():
        error = (results[engine] - expected).norm() / expected.norm()
        print(
            f"| {name} | {engine} | {median:.2f} | {fastest / median:.2f} | {error:.0e} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    teach_onnx_the_quantized_ops()
    print("| Model | Engine | ms | Speed against the fastest peer | Distance from eager |")
    print("| --- " * 5 + "|")
    for name in options.models:
        measure(name, options.rounds)


if __name__ == "__main__":
    main()
