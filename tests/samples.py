"""Inputs for op tests."""

import math

import pytest
import torch

FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
INTEGERS = [torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8]
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -3.5, 1e-40, 1e30, -1e30, math.inf, -math.inf, math.nan]
#: Apart, since a backend may take a denormal number for zero.
with_special_values = pytest.mark.parametrize(
    "special", [[x for x in SPECIAL if x != 1e-40], SPECIAL], ids=["normal", "denormal"]
)


def sample(*shape, dtype=torch.float32):
    if dtype == torch.bool:
        return torch.rand(shape) < 0.5
    if dtype.is_floating_point:
        return torch.randn(shape).to(dtype)
    return torch.randint(-20 if dtype.is_signed else 0, 20, shape, dtype=dtype)


def leaf(*shape, dtype=torch.float32):
    return sample(*shape, dtype=dtype).requires_grad_()


def with_gradients(program):
    """Also returns the gradient of each input that wants one, for an uneven seed."""

    def differentiated(*inputs):
        result = program(*inputs)
        steps = torch.arange(result.numel(), device=result.device) % 7 * 0.5 - 1
        seed = steps.reshape(result.shape).to(result)
        leaves = [x for x in inputs if x.requires_grad]
        return result, torch.autograd.grad(result, leaves, seed)

    differentiated.forward = program
    return differentiated
