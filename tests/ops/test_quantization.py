import pytest
import torch
import torch.ao.quantization.fx._decomposed  # defines the quantized_decomposed ops
from samples import with_gradients

decomposed = torch.ops.quantized_decomposed
GRIDS = [
    (-128, 127, torch.int8),
    (0, 255, torch.uint8),
    (-8, 7, torch.int8),
    (-999, 999, torch.int16),
]
each_grid = pytest.mark.parametrize("grid", GRIDS, ids=str)


def values(*shape):
    """With ties, and with some beyond the grid."""
    return (torch.randn(shape) * 4 * 16).round() / 16


@each_grid
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_per_tensor(check, grid, dtype):
    def program(x):
        integers = decomposed.quantize_per_tensor(x, 0.125, 3, *grid)
        return integers, decomposed.dequantize_per_tensor(integers, 0.07, 3, *grid, out_dtype=dtype)

    check(program, values(2, 5, 4, 3).to(dtype, memory_format=torch.channels_last))


@each_grid
def test_per_tensor_with_chosen_parameters(check, grid):
    def program(x):
        scale, zero = decomposed.choose_qparams.tensor(x, *grid[:2], 1e-6, grid[2])
        integers = decomposed.quantize_per_tensor.tensor(x, scale, zero, *grid)
        return integers.int(), decomposed.dequantize_per_tensor.tensor(integers, scale, zero, *grid)

    check(program, torch.randn(6, 7))


@each_grid
@pytest.mark.parametrize("axis", [0, 2])
@pytest.mark.parametrize("zero_dtype", [torch.int64, torch.int8], ids=str)
@pytest.mark.parametrize("scale_dtype", [torch.float32, torch.float64], ids=str)
def test_per_channel(check, grid, axis, zero_dtype, scale_dtype):
    def program(x, scales, zeros):
        integers = decomposed.quantize_per_channel(x, scales, zeros, axis, *grid)
        return integers, *(
            decomposed.dequantize_per_channel(integers, scales, each, axis, *grid)
            for each in (zeros, None)
        )

    scales = torch.tensor([0.125, 0.03, 1, 0.5], dtype=scale_dtype)
    check(program, values(4, 3, 4), scales, torch.tensor([0, 5, 1, 7], dtype=zero_dtype))


def test_integer_matmuls(check):
    def program(a, b, x, scales):
        return torch._int_mm(a, b.T), torch._weight_int8pack_mm(x, b, scales)

    a, b = torch.randint(-128, 128, (2, 24, 32), dtype=torch.int8)
    check(program, a, b, torch.randn(3, 32), torch.rand(24) / 100)


def test_fake_quantization(check):
    def program(x, scales, zeros):
        return (
            torch.fake_quantize_per_tensor_affine(x, 0.125, 3, -20, 20),
            torch.fake_quantize_per_tensor_affine(x, scales[:1], zeros[1:2], 0, 31),
            torch.fake_quantize_per_channel_affine(x, scales, zeros, 1, -8, 7),
            torch.fake_quantize_per_channel_affine(x, scales, zeros + 0.25, 1, -8, 7),
        )

    x, scales, zeros = (
        values(5, 3, 4),
        torch.tensor([0.125, 0.3, 1]),
        torch.tensor([0, 5, -2]).int(),
    )
    x[0, 0, :3] = torch.tensor([torch.nan, torch.inf, -torch.inf])
    check(program, x, scales, zeros)
    check(
        with_gradients(lambda x, *grid: torch.stack(program(x, *grid))),
        values(5, 3, 4).requires_grad_(),
        scales,
        zeros,
    )


@pytest.mark.parametrize("by_channel", [False, True])
@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("grid", [(0, 255), (-128, 127), (-127, 127)], ids=str)
@pytest.mark.parametrize("switches", [(1, 1), (0, 1), (1, 0)], ids=str)
def test_observing_and_fake_quantizing(check, by_channel, symmetric, grid, switches):
    def program(x, observes, rounds, *state):
        return torch.fused_moving_avg_obs_fake_quant(
            x, observes, rounds, *state, 0.1, *grid, 0, by_channel, symmetric
        )

    x = torch.randn(7, 9)
    x[1], x[2], x[3], x[4], x[5] = x[1].abs(), -x[2].abs(), 0, x[4] * 1e-4, x[5].abs() * 1e-4
    lowest, highest = (x * 0.7).aminmax(dim=1) if by_channel else (x * 0.7).aminmax()
    if by_channel and switches[0]:
        lowest[0], highest[0] = torch.inf, -torch.inf
    count = lowest.numel()
    check(
        program,
        x,
        *torch.tensor(switches).split(1),
        lowest,
        highest,
        torch.ones(count),
        torch.zeros(count).int(),
    )
