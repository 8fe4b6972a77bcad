"""Our own matmul and convolution kernels, at sizes that reach each of their cases."""

import lazuli
import pytest
import torch
import torch.nn.functional as F
from counters import count


@pytest.fixture(autouse=True, params=[1, 3], ids="{}-threads".format)
def threads(request, plan_for_threads):
    plan_for_threads(request.param)


def assert_matches_float64(program, *inputs):
    """The last input is a weight. It is packed once without gradients, and in each run with."""

    def run(move):
        moved = [move(x.detach()).requires_grad_() for x in inputs]
        with torch.no_grad():
            found = [program(*moved).cpu() for _ in range(2)]
            found.append(moved[-1].cpu().clone())
        result = program(*moved)
        seed = torch.randn(result.shape, generator=torch.Generator().manual_seed(1))
        result.backward(move(seed))
        with torch.no_grad():
            moved[-1].sub_(moved[-1].grad)
        lazuli.mark_step()
        return found + [x.detach().cpu() for x in (result, *(x.grad for x in moved))]

    for got, want in zip(run(lambda x: x.to("lazy")), run(lambda x: x.double()), strict=True):
        assert (got - want).norm() <= 3e-6 * want.norm()


@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [(1, 1, 1), (1, 700, 131), (7, 33, 1), (13, 17, 72), (128, 1600, 192), (1100, 300, 650)],
)
@pytest.mark.parametrize("by_rows", [True, False])
def test_matmul(rows, depth, columns, by_rows):
    def matrix(height, width):
        return torch.randn(height, width) if by_rows else torch.randn(width, height).t()

    assert_matches_float64(
        lambda x, bias, weight: torch.addmm(bias, x, weight).mul(0.01).sin(),
        matrix(rows, depth),
        torch.randn(columns),
        matrix(depth, columns),
    )


@pytest.mark.parametrize("rows", [1, 5, 14, 27, 49, 77, 130])
def test_few_rows_by_a_plain_weight(rows):
    assert_matches_float64(
        lambda x, bias, weight: F.linear(x, weight, bias).mul(0.01).sin(),
        torch.randn(rows, 2703),
        torch.randn(columns := 328 if rows % 2 else 323),
        torch.randn(columns, 2703),
    )


@pytest.mark.parametrize("rows", [1, 3, 30])
@pytest.mark.parametrize("columns", [(66, 70, 193), (64, 9, 128)], ids=str)
def test_few_rows_by_several_weights(rows, columns):
    assert_matches_float64(
        lambda x, *weights: torch.cat([F.linear(x, weight) for weight in weights], 1),
        torch.randn(rows, 803),
        *(torch.randn(count, 803) for count in columns),
    )


@pytest.mark.parametrize(("rows", "columns"), [(2, 1), (7, 24), (58, 131), (144, 64)])
def test_a_deep_product_with_a_small_result(rows, columns):
    assert_matches_float64(
        lambda x, weight: (x[:, 1:].t() @ weight).mul(0.01).sin(),
        torch.randn(5003, rows + 1),
        torch.randn(5003, columns),
    )


@pytest.mark.parametrize("batch", [2, 3, 14])
def test_batched_matmul(batch):
    assert_matches_float64(torch.matmul, torch.randn(batch, 70, 90), torch.randn(batch, 90, 100))


@pytest.mark.parametrize("heads", [1, 2, 13])
def test_attention(heads):
    def attention(*tensors):
        return F.scaled_dot_product_attention(*(x.transpose(1, 2) for x in tensors), is_causal=True)

    assert_matches_float64(attention, *(torch.randn(3, 70, heads, 40) for _ in range(3)))


CONVOLUTIONS = {
    "stem": ((2, 3, 37, 41), (64, 3, 7, 7), {"stride": 2, "padding": 3}),
    "pointwise": ((2, 48, 9, 7), (80, 48, 1, 1), {}),
    "pointwise-strided": ((2, 64, 9, 9), (130, 64, 1, 1), {"stride": 2}),
    "deep": ((1, 520, 5, 4), (70, 520, 3, 3), {"padding": 1}),
    "few-pixels": ((1, 72, 7, 7), (192, 72, 3, 3), {"padding": 1}),
    "few-pixels-strided": (
        (3, 50, 9, 11),
        (192, 50, 3, 2),
        {"stride": 2, "padding": (2, 0), "dilation": (2, 1)},
    ),
    "dilated": ((2, 20, 11, 13), (24, 20, 3, 2), {"padding": (2, 5), "dilation": (2, 3)}),
    "wide-padding": ((1, 8, 3, 2), (16, 8, 2, 3), {"padding": 4}),
    "strided": ((3, 32, 15, 14), (64, 32, 3, 3), {"stride": 2, "padding": 1}),
    "winograd-large": ((3, 64, 45, 54), (48, 64, 3, 3), {"padding": 1}),
    "winograd-unpadded": ((2, 208, 25, 19), (144, 208, 3, 3), {}),
    "winograd-small": ((1, 128, 14, 13), (128, 128, 3, 3), {"padding": 1}),
    "winograd-few-tiles": ((4, 208, 7, 7), (384, 208, 3, 3), {"padding": 1}),
    "winograd-wide-filter": ((3, 272, 37, 37), (144, 272, 3, 3), {"padding": 1}),
    "strided-wide": ((2, 70, 31, 9), (300, 70, 3, 3), {"stride": 2, "padding": 1}),
    "strided-past-the-filter": ((2, 33, 11, 12), (20, 33, 2, 2), {"stride": (3, 4)}),
    "depthwise-7x7": ((2, 40, 9, 16), (40, 1, 7, 7), {"padding": 3, "groups": 40}),
    "depthwise-5x5-strided": (
        (2, 32, 9, 19),
        (32, 1, 5, 5),
        {"stride": 2, "padding": 2, "groups": 32},
    ),
    "depthwise-tall": ((1, 16, 9, 10), (16, 1, 2, 3), {"dilation": (3, 1), "groups": 16}),
    "depthwise-unpadded": ((2, 20, 9, 16), (20, 1, 3, 3), {"groups": 20}),
    "depthwise-mostly-padding": ((2, 20, 2, 8), (20, 1, 3, 5), {"padding": (4, 3), "groups": 20}),
    "depthwise-past-the-image": ((1, 20, 3, 7), (20, 1, 7, 7), {"padding": 3, "groups": 20}),
    "depthwise-odd-stride": (
        (2, 20, 8, 13),
        (20, 1, 5, 5),
        {"stride": (3, 2), "padding": (1, 2), "groups": 20},
    ),
    "depthwise": ((3, 58, 13, 11), (58, 1, 3, 3), {"padding": 1, "groups": 58}),
    "depthwise-wide": ((2, 480, 7, 7), (480, 1, 5, 5), {"padding": 2, "groups": 480}),
    "depthwise-strided": (
        (5, 24, 30, 57),
        (24, 1, 3, 3),
        {"stride": 2, "padding": 1, "groups": 24},
    ),
    "depthwise-sparse": ((2, 16, 11, 2), (16, 1, 2, 1), {"stride": (4, 3), "groups": 16}),
    "pairs": ((1, 18, 6, 9), (18, 2, 3, 2), {"padding": (4, 5), "dilation": (2, 3), "groups": 9}),
    "groups-of-4": ((2, 128, 15, 14), (128, 4, 3, 3), {"padding": 1, "groups": 32}),
    "groups-of-8": ((2, 40, 9, 8), (40, 8, 3, 3), {"stride": (2, 1), "dilation": 2, "groups": 5}),
    "groups-of-16": ((1, 64, 7, 7), (64, 16, 1, 1), {"groups": 4}),
    "groups-of-12": ((1, 24, 7, 7), (48, 12, 3, 3), {"groups": 2}),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_convolution(name, layout):
    images, filters, options = CONVOLUTIONS[name]
    assert_matches_float64(
        lambda x, bias, weight: F.conv2d(x, weight, bias, **options).mul(0.01).sin(),
        torch.randn(images).contiguous(memory_format=layout),
        torch.randn(filters[0]),
        torch.randn(filters).contiguous(memory_format=layout),
    )


def test_narrow_groups_need_no_library_and_take_an_epilogue():
    x = torch.randn(2, 32, 9, 9).to("lazy", memory_format=torch.channels_last)
    weight = torch.randn(32, 4, 3, 3).to("lazy")
    with lazuli.profile() as profile:
        result = F.conv2d(x.requires_grad_(), weight.requires_grad_(), stride=2, groups=8).tanh()
        result.backward(torch.ones_like(result))
    assert count("PlannedEpilogues") and "oneDNN" not in str(profile)


@pytest.mark.parametrize("name", ["pointwise", "strided", "dilated", "deep", "stem"])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@torch.no_grad()
def test_convolution_in_bfloat16(name, layout):
    images, filters, options = CONVOLUTIONS[name]
    x, weight = (torch.randn(s).bfloat16().to(memory_format=layout) for s in (images, filters))
    expected = F.conv2d(x.double(), weight.double(), **options).relu().bfloat16()
    moved = weight.to("lazy")
    for _ in range(2):
        found = F.conv2d(x.to("lazy"), moved, **options).relu()
        torch.testing.assert_close(found.cpu(), expected, rtol=1e-2, atol=1e-3)
    assert torch.equal(moved.cpu(), weight)


@pytest.mark.parametrize(("rows", "depth"), [(1, 512), (1, 33), (5, 66), (130, 1600)])
@pytest.mark.parametrize("by_rows", [True, False])
@torch.no_grad()
def test_matmul_in_bfloat16(rows, depth, by_rows):
    x, bias, weight = (torch.randn(s).bfloat16() for s in ((rows, depth), 200, (200, depth)))
    weight = weight if by_rows else weight.t().contiguous().t()
    expected = F.linear(x.double(), weight.double(), bias.double()).relu().bfloat16()
    moved = weight.to("lazy")
    for _ in range(2):
        found = F.linear(x.to("lazy"), moved, bias.to("lazy")).relu()
        torch.testing.assert_close(found.cpu(), expected, rtol=1e-2, atol=1e-3)
    assert torch.equal(moved.cpu(), weight)


@pytest.mark.parametrize("batch", [2, 12])
@pytest.mark.parametrize("keeps_hidden", [False, True])
@torch.no_grad()
def test_a_depthwise_layer_takes_turns_with_its_neighbours(batch, keeps_hidden):
    def block(x, widen, depthwise, narrow, scale):
        hidden = (F.conv2d(x, widen) * scale).clamp(0, 6)
        result = x + F.conv2d(F.silu(F.conv2d(hidden, depthwise, None, 1, 1, 1, 96)), narrow)
        return [result, hidden][: 1 + keeps_hidden]

    shapes = (batch, 16, 56, 50), (96, 16, 1, 1), (96, 1, 3, 3), (16, 96, 1, 1), (batch, 96, 1, 1)
    inputs = list(map(torch.randn, shapes))
    with lazuli.profile() as profile:
        found = block(*(x.to("lazy") for x in inputs))
    torch.testing.assert_close([y.cpu() for y in found], block(*inputs), rtol=1e-4, atol=1e-3)
    is_chained = any(f"for each of {batch} images" in each.name for each in profile.kernels)
    assert is_chained == (batch % torch.get_num_threads() == 0)


def convolve_both_ways(x, weight):
    x, weight = x.detach().requires_grad_(), weight.detach().requires_grad_()
    result = F.conv2d(x, weight, padding=1)
    return result.relu(), *torch.autograd.grad(result, (x, weight), x.detach())


def winograd_calls(x, weight):
    with lazuli.profile() as profile:
        results = convolve_both_ways(x.to("lazy"), weight.to("lazy"))
    del results
    return sum(kernel.calls for kernel in profile.kernels if "Winograd" in kernel.name)


def test_winograd_serves_large_shapes_in_all_three_directions():
    assert winograd_calls(torch.randn(2, 64, 40, 40), torch.randn(64, 64, 3, 3)) == 3
    assert winograd_calls(torch.randn(1, 64, 8, 8), torch.randn(64, 64, 3, 3)) == 0


def test_exact_turns_winograd_off(monkeypatch):
    monkeypatch.setenv("LAZULI_EXACT", "1")
    assert winograd_calls(torch.randn(2, 64, 40, 40), torch.randn(64, 64, 3, 3)) == 0


@pytest.mark.parametrize("poison", [torch.nan, torch.inf])
def test_winograd_does_not_spread_what_is_not_finite(poison):
    x, weight = torch.randn(2, 64, 40, 40), torch.randn(64, 64, 3, 3)
    x[1, 5, 17, 22] = poison
    found = convolve_both_ways(x.to("lazy"), weight.to("lazy"))
    for got, want in zip(found, convolve_both_ways(x, weight), strict=True):
        assert torch.equal(got.cpu().isnan(), want.isnan())
        assert torch.equal(got.cpu().isinf(), want.isinf())


def test_an_epilogue_can_keep_the_product_and_change_the_dtype():
    x, weight, residual = torch.randn(50, 40), torch.randn(40, 96), torch.randn(96, 50)

    def program(x, weight, residual):
        product = x @ weight
        return product, product + residual.t() > 0.5, (product * 2).double()

    found = program(x.to("lazy"), weight.to("lazy"), residual.to("lazy"))
    lazuli.mark_step()
    assert count("PlannedEpilogues") == 1
    product = found[0].cpu()
    torch.testing.assert_close(product, x @ weight)
    assert torch.equal(found[1].cpu(), product + residual.t() > 0.5)
    assert torch.equal(found[2].cpu(), (product * 2).double())


@pytest.mark.parametrize(
    "shape", [(2, 16, 4, 4), (2, 3, 37, 41), (3, 70, 23, 21), (1, 129, 16, 17)]
)
def test_a_change_of_layout(shape):
    x = torch.randn(shape)
    last = x.to("lazy").neg().contiguous(memory_format=torch.channels_last)
    lazuli.mark_step()
    assert torch.equal(last.contiguous().cpu(), -x)
    assert torch.equal(last.cpu(), -x)


@pytest.mark.parametrize("name", ["stem", "pointwise", "dilated", "strided", "grouped", "linear"])
def test_bfloat16_sums_in_float32(name):
    others = {
        "grouped": ((2, 32, 9, 9), (32, 1, 3, 3), {"groups": 32}),
        "linear": ((3, 50, 70), (90, 70), None),
    }
    images, filters, options = (CONVOLUTIONS | others)[name]
    inputs = [torch.randn(shape).bfloat16() for shape in (images, filters, filters[0])]

    def run(move):
        moved = [move(x).requires_grad_() for x in inputs]
        result = F.linear(*moved) if options is None else F.conv2d(*moved, **options)
        return result, *torch.autograd.grad(result.sum(), moved)

    for got, want in zip(run(lambda x: x.to("lazy")), run(torch.Tensor.double), strict=True):
        torch.testing.assert_close(got.cpu(), want.bfloat16())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("kept", [(1, 1), (3, 1)])
def test_a_prepared_operand_that_is_broadcast_stays_plain(dtype, kept):
    """Packing is for a single matrix with a single reader."""

    def program(weight, x):
        wide = (weight * 2).expand(3, 2, 6, 6)
        return x @ wide, wide @ x, x + wide

    weight, x = (torch.randint(-3, 4, (*batch, 6, 6)).to(dtype) for batch in (kept, (3, 2)))
    found = program(weight.to("lazy"), x.to("lazy").requires_grad_().neg())
    lazuli.mark_step()
    torch.testing.assert_close([each.cpu() for each in found], list(program(weight, -x)))
