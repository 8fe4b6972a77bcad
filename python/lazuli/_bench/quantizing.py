"""Quantizes a benchmark's model with torchao."""

import os
from typing import Any

import torch
from torch import nn

SCHEMES = "int8", "int4", "int8-weights", "int4-weights", "dynamic-int8", "static-int8"
#: The variable that tells the workers the scheme.
VARIABLE = "LAZULI_BENCH_QUANTIZE"
INT4: torch.dtype = torch.int4  # type: ignore[attr-defined]


def chosen_scheme() -> str:
    return os.environ.get(VARIABLE, "")


def quantized(
    model: nn.Module, scheme: str, args: tuple[Any, ...], kwargs: Any = None
) -> nn.Module:
    """It may change `model`."""
    from torchao import quantization as ao

    if scheme == "static-int8":
        return statically_quantized(model, args, kwargs)
    config = {
        "int8-weights": ao.Int8WeightOnlyConfig(),
        "int4-weights": ao.IntxWeightOnlyConfig(INT4, ao.PerGroup(32)),
        "dynamic-int8": ao.Int8DynamicActivationInt8WeightConfig(),
        "int8": ao.Int8DynamicActivationIntxWeightConfig(torch.int8),
        "int4": ao.Int8DynamicActivationIntxWeightConfig(INT4),
    }[scheme]
    ao.quantize_(model, config)
    if not any(hasattr(weight, "qdata") for weight in model.parameters()):
        raise ValueError(f"the model has no linear layer that {scheme} can quantize")
    return model


def statically_quantized(model: nn.Module, args: tuple[Any, ...], kwargs: Any = None) -> nn.Module:
    """By PT2E, with the arguments as the data for calibration."""
    from torchao.quantization.pt2e import quantize_pt2e
    from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

    config = x86.get_default_x86_inductor_quantization_config()
    # Without `strict` the quantizer cannot tell the calls of a shared ReLU apart.
    graph = torch.export.export(model, args, kwargs, strict=True).module()
    observed = quantize_pt2e.prepare_pt2e(graph, x86.X86InductorQuantizer().set_global(config))
    with torch.no_grad():
        observed(*args, **kwargs or {})
    converted: nn.Module = quantize_pt2e.convert_pt2e(observed)
    converted.training = False  # an exported graph has no `eval`
    return converted
