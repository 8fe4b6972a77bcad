"""The CPU's kernels for quantized weights, against sums in float64."""

import os
import random
import subprocess
import sys
from pathlib import Path

import lazuli
import pytest
import torch
import torch.nn.functional as F
from counters import count

USES_VNNI = "vnni" in Path("/proc/cpuinfo").read_text() and "LAZULI_NO_VNNI" not in os.environ


@pytest.fixture(autouse=True, params=[1, 3], ids="{}-threads".format)
def threads(request, plan_for_threads):
    plan_for_threads(request.param)


def integers(*shape, dtype=torch.int8, bits=8):
    lowest = 0 if dtype == torch.uint8 else -(2 ** (bits - 1))
    return torch.randint(lowest, lowest + 2**bits, shape, dtype=dtype)


def on_quantized_step(program, *inputs):
    """Its result, which is the same with the weights packed for one run and for many."""
    moved = [x.to("lazy") for x in inputs]
    with lazuli.profile() as profile:
        results = [program(*(x + 0 for x in moved)).cpu(), *(program(*moved).cpu() for _ in "12")]
    assert any("quantized" in kernel.name for kernel in profile.kernels)
    for result in results[1:]:
        torch.testing.assert_close(result, results[0], rtol=0, atol=0, equal_nan=True)
    torch.testing.assert_close([x.cpu() for x in moved], inputs, rtol=0, atol=0, equal_nan=True)
    return results[0]


def check_near(program, *inputs):
    truth = program(*(x.double() for x in inputs))
    found = on_quantized_step(program, *inputs)
    torch.testing.assert_close(found.double(), truth, rtol=0, atol=2e-6 * float(truth.abs().max()))


def real(x):
    return x if x.is_floating_point() else x.float()


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8], ids=str)
@pytest.mark.parametrize("rows", [1, 4, 5, 61])
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize(("depth", "columns"), [(3, 5), (64, 64), (1100, 83)])
def test_integer_products_are_exact_at_the_ends_of_the_range(dtype, rows, bits, depth, columns):
    a, b = integers(rows, depth, dtype=dtype), integers(depth, columns, bits=bits)
    a[0], a[-1, : depth // 2] = torch.iinfo(dtype).max, torch.iinfo(dtype).min
    a[rows // 2 : rows - 1] = torch.iinfo(dtype).min
    b[:, 0], b[:, 1] = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    assert torch.equal(on_quantized_step(torch._int_mm, a, b), a.int() @ b.int())


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8], ids=str)
@pytest.mark.parametrize("rows", [5, 49, 150, 600])
@pytest.mark.parametrize(("depth", "columns"), [(100, 16), (2100, 83)])
def test_so_are_those_by_a_weight_with_few_large_values(dtype, rows, depth, columns):
    a, b = (
        integers(rows, depth, dtype=dtype),
        (torch.randn(depth, columns) * 33).clamp(-128, 127).char(),
    )
    a[::3], a[1::7] = torch.iinfo(dtype).max, torch.iinfo(dtype).min
    b[:64, :5] = torch.tensor([-128, 127, 32, -32, 33])
    assert torch.equal(on_quantized_step(torch._int_mm, a, b), a.int() @ b.int())


@pytest.mark.parametrize("group", [8, 32, 96])
@pytest.mark.parametrize("zero", [-128, 0, 127])
@pytest.mark.parametrize("rows", [slice(None), slice(1), slice(1, 2), slice(2, 3)], ids=str)
def test_so_are_those_of_four_bits_by_groups(group, zero, rows):
    x, weight = integers(11, 3 * group), integers(20, 3 * group, bits=4)
    x[0], x[1], weight[0], weight[1] = -128, 127, -8, 7
    x = x[rows]
    inputs = (
        x,
        torch.full((1, 1), float(zero)),
        -torch.ones(1, 1),
        weight,
        torch.zeros(20, 3),
        torch.ones(20, 3),
    )
    assert torch.equal(on_quantized_step(by_groups, *inputs), by_groups(*inputs))


@pytest.mark.parametrize("rows", [1, 7])
def test_a_sum_past_32_bits_does_not_wrap(rows):
    a, b = torch.full((rows, 70000), 255, dtype=torch.uint8), torch.full((70000, 8), -128).char()
    found = on_quantized_step(lambda a, b: a.float() @ b.float(), a, b)
    torch.testing.assert_close(
        found, torch.full((rows, 8), 255.0 * -128 * 70000), rtol=1e-3, atol=0
    )


def by_groups(x, x_zero, x_scale, weight, zero, scale):
    groups = real(weight).view(*scale.shape, -1)
    weight = ((groups - zero[..., None]) * scale[..., None]).view(weight.shape)
    return F.linear((real(x) - x_zero) * x_scale, weight).relu()


@pytest.mark.parametrize("seed", range(40))
def test_matmuls(seed):
    choose = random.Random(seed).choice
    rows, columns = choose([1, 2, 3, 4, 6, 13, 300]), choose([7, 16, 72, 192])
    groups, group = choose([(1, 21), (1, 1030), (3, 8), (21, 32), (2, 640)])
    dtype = choose([torch.int8, torch.uint8, torch.float32])
    x = (
        torch.randn(rows, groups * group)
        if dtype.is_floating_point
        else integers(rows, groups * group, dtype=dtype)
    )
    x_zero = choose(
        [x[:, :1].float(), x[:1, :1].float(), torch.full((1, 1), 0.3), torch.full((1, 1), 3e4)]
    )
    weight = integers(
        columns, groups * group, dtype=choose([torch.int8] * 3 + [torch.uint8]), bits=choose([4, 8])
    )
    zero = (integers(columns, groups) * choose([0, 0, 1, 0.37, 400.0])).float()
    check_near(by_groups, x, x_zero, torch.rand(rows, 1), weight, zero, torch.rand(columns, groups))


@pytest.mark.parametrize("seed", range(40))
def test_convolutions(seed):
    choose = random.Random(seed).choice
    channels, rank = choose([3, 8, 20, 48]), choose([1, 2, 2])
    groups, outputs = choose([(1, 10), (1, 64), (channels, channels)][: 2 + (channels >= 8)])
    taps, stride, padding, dilation = (
        [choose(each) for _ in range(rank)]
        for each in ([1, 3, 3, 5], [1, 1, 2], [0, 1, 3], [1, 1, 2])
    )
    x = integers(
        choose([1, 2]),
        channels,
        *(choose([9, 14, 30]) for _ in taps),
        dtype=choose([torch.int8, torch.uint8]),
    )
    weight = integers(outputs, channels // groups, *taps, bits=choose([4, 8]))
    weight = weight.where(torch.rand(weight.shape) < 0.1, weight // choose([1, 4, 4]))
    zero = integers(outputs, 1, *[1] * rank) * choose([0, 0, 1, 0.5])

    def program(x, x_zero, weight, zero):
        convolve = F.conv1d if rank == 1 else F.conv2d
        y = convolve(
            (real(x) - x_zero) * 0.5, real(weight) - zero, None, stride, padding, dilation, groups
        )
        return y.relu() if seed % 2 else (y > 0).to(y.dtype).double()

    check_near(program, x, torch.tensor(choose([0.0, 5.0, 127.0, 0.5])), weight, zero.float())


@pytest.mark.parametrize("seed", range(12))
def test_winograds_method_is_exact_at_the_ends_of_the_range(seed):
    choose = random.Random(seed).choice
    channels, padding = choose([32, 48, 608]), choose([0, 1, 1, 2])
    x = integers(choose([1, 3]), channels, choose([8, 9, 21]), choose([8, 13]), dtype=torch.uint8)
    weight = integers(choose([16, 80]), channels, 3, 3, bits=choose([4, 8, 8]))
    x[0, :, :5], weight[0], weight[1] = 255, weight.min(), weight.max()

    def program(x, x_zero, weight, zero):
        y = F.conv2d(real(x) - x_zero, real(weight) - zero, padding=padding)
        return y.double().neg() if seed % 2 else y

    inputs = x, torch.tensor(choose([0.0, 77.0])), weight, torch.tensor(choose([0.0, 255.0]))
    with lazuli.profile() as profile:
        program(*(each.to("lazy") for each in inputs)).cpu()
    assert USES_VNNI or any("Winograd" in each.name for each in profile.kernels)
    truth = program(*(each.double() for each in inputs)).float()
    assert torch.equal(on_quantized_step(program, *inputs).float(), truth)


@pytest.mark.parametrize("rows", [1, 9])
def test_nan_and_infinity_in_floats_reach_the_result(rows):
    x, weight = torch.randn(rows, 40), integers(40, 24)
    x[0, 3], x[-1, 5], weight[:, 2] = torch.inf, torch.nan if rows > 1 else 1, 0
    found = on_quantized_step(lambda x, weight: x @ weight.float(), x, weight)
    torch.testing.assert_close(found, x @ weight.float(), equal_nan=True, rtol=1e-5, atol=1e-3)


def test_a_weight_that_outgrows_four_bits_is_packed_anew():
    a, b = integers(2, 64), integers(64, 32, bits=4)
    moved = b.to("lazy")
    for value in 0, 7, 8, -9, -8:
        b[5, 5] = moved[5, 5] = value
        for _ in range(3):
            assert torch.equal(torch._int_mm(a.to("lazy"), moved).cpu(), a.int() @ b.int())
    assert count("PreparedWeights") >= 5


@pytest.mark.skipif(not USES_VNNI, reason="the tests above ran without VNNI")
@pytest.mark.parametrize(
    "switch", [{"LAZULI_NO_VNNI": "1"}, {"ONEDNN_MAX_CPU_ISA": "AVX2"}], ids=str
)
def test_the_same_with_fewer_instructions(switch):
    pytest_command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        __file__,
        "-k",
        "not fewer_instructions",
    ]
    subprocess.run(pytest_command, env=os.environ | switch, check=True)
