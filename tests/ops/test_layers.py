import math

import pytest
import torch
import torch.nn.functional as F
from samples import leaf, sample, with_gradients

# Sums of many float32 products differ with their order. OpInfo allows these ops as much.
PRODUCTS = {"rtol": 1e-4, "atol": 1e-4}
BOTH_FLOATS = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)


def tolerance(dtype):
    return PRODUCTS if dtype == torch.float32 else {}


def channels_last(x):
    return x.contiguous(memory_format=torch.channels_last)


@BOTH_FLOATS
@pytest.mark.parametrize(
    "shapes",
    [
        ((5, 7), (7, 9)),
        ((1, 7), (7, 1)),
        ((3, 5, 7), (3, 7, 2)),
        ((2, 1, 5, 7), (3, 7, 4)),
        ((7,), (7,)),
        ((5, 7), (7,)),
        ((4, 0), (0, 3)),
    ],
    ids=str,
)
def test_matmul(check, shapes, dtype):
    check(with_gradients(torch.matmul), *(leaf(*shape, dtype=dtype) for shape in shapes))


def test_matmul_of_views_and_other_dtypes(check):
    def program(a, b):
        whole = a.round().long()
        return (
            a.t() @ b[:, 1:6],
            a[::2, ::2] @ b[:4, :1].expand(4, 3),
            whole @ whole.t(),
            a.bfloat16() @ a.bfloat16().t(),
        )

    check(program, sample(6, 8), sample(6, 10))


def test_matmul_of_no_bools(check):
    check(torch.mm, torch.ones(3, 0, dtype=torch.bool), torch.ones(0, 2, dtype=torch.bool))


def test_linear(check):
    check(with_gradients(F.linear), leaf(2, 5, 33), leaf(20, 33), leaf(20))
    check(
        lambda c, a: (torch.addmm(c, a, a, beta=0, alpha=2), c.baddbmm(a[None], a[None], beta=2)),
        torch.full((3, 1), math.nan),
        sample(3, 3),
    )


@BOTH_FLOATS
@pytest.mark.parametrize("convolve", [F.conv2d, F.conv_transpose2d])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"stride": 2, "padding": 1},
        {"dilation": (2, 1), "padding": (0, 3)},
        {"groups": 2},
        {"groups": 4, "stride": (1, 3)},
    ],
    ids=str,
)
def test_convolution(check, convolve, options, dtype):
    shapes = (2, 4, 9, 10), (4, 4 // options.get("groups", 1), 3, 2), (4,)
    program = with_gradients(lambda *tensors: convolve(*tensors, **options))
    check(program, *(leaf(*shape, dtype=dtype) for shape in shapes), **tolerance(dtype))


def test_convolution_of_no_channels(check):
    check(lambda x, w: F.conv1d(x, w, padding=1), sample(2, 0, 5), sample(3, 0, 2))


def test_convolution_in_other_ranks_and_layouts(check):
    check(with_gradients(F.conv1d), leaf(2, 3, 11), leaf(5, 3, 3), **PRODUCTS)
    check(with_gradients(F.conv3d), leaf(1, 2, 4, 5, 6), leaf(3, 2, 2, 3, 1), **PRODUCTS)
    check(
        lambda x, w: F.conv2d(channels_last(x), w),
        sample(2, 3, 8, 8),
        sample(5, 3, 3, 3),
        **PRODUCTS,
    )


@pytest.mark.parametrize("layout", [torch.clone, channels_last])
@pytest.mark.parametrize(
    "pool",
    [
        lambda x: F.max_pool2d(x, 3, 2, 1),
        lambda x: F.max_pool2d(x, 2, 3, ceil_mode=True),
        lambda x: F.max_pool2d(x, (2, 3), 1, dilation=2),
        lambda x: F.avg_pool2d(x, 3, 2, 1),
        lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        lambda x: F.adaptive_avg_pool2d(x, 1),
        lambda x: F.adaptive_avg_pool2d(x, (3, 4)),
        lambda x: F.adaptive_avg_pool2d(x, (5, 17)),
        lambda x: F.adaptive_avg_pool3d(x, (4, 2, 5)),
        lambda x: F.avg_pool3d(x, 2, padding=1),
        lambda x: F.max_pool3d(x[None], 3, 2),
        lambda x: F.avg_pool1d(x[0], 3, 2),
    ],
)
def test_pooling(check, pool, layout):
    check(with_gradients(lambda x: pool(layout(x))), leaf(2, 19, 9, 12))


def test_max_pool_indices_with_ties_and_nan(check):
    x = sample(1, 2, 6, 6).round()
    x[0, 0, :2, :2], x[0, 1, 2, 2:4] = -math.inf, math.nan
    check(lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True), x)


@pytest.mark.parametrize("layer", [(40,), (5, 40)], ids=str)
def test_layer_norm(check, layer):
    check(
        with_gradients(lambda x, w, b: F.layer_norm(x, layer, w, b)),
        leaf(3, 5, 40),
        leaf(*layer),
        leaf(*layer),
    )
    check(with_gradients(lambda x: F.layer_norm(x, layer)), leaf(3, 5, 40))


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("layout", [torch.clone, channels_last])
def test_batch_norm(check, training, layout):
    def program(x, weight, bias, mean, variance):
        return F.batch_norm(layout(x), mean, variance, weight, bias, training, momentum=0.3)

    inputs = leaf(4, 19, 5, 6), leaf(19), leaf(19), sample(19), torch.rand(19) + 0.5
    check(with_gradients(program), *inputs, **PRODUCTS)


@pytest.mark.parametrize("dim", [0, 1, -1])
@pytest.mark.parametrize("function", [torch.softmax, torch.log_softmax])
def test_softmax(check, function, dim):
    check(with_gradients(lambda x: function(x * 5, dim)), leaf(3, 20, 37))


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("shape", [(7, 5), (2, 5, 3, 4)], ids=str)
def test_cross_entropy(check, reduction, shape):
    def program(scores, labels, weight):
        return F.cross_entropy(
            scores, labels, weight, ignore_index=2, reduction=reduction, label_smoothing=0.1
        )

    check(
        with_gradients(program),
        leaf(*shape),
        torch.randint(5, shape[:1] + shape[2:]),
        torch.rand(5),
    )


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize(
    "loss", [F.mse_loss, F.l1_loss, F.smooth_l1_loss, F.binary_cross_entropy_with_logits]
)
def test_other_losses(check, loss, reduction):
    check(
        with_gradients(lambda x, y: loss(x, y, reduction=reduction)), leaf(6, 9), torch.rand(6, 9)
    )


@pytest.mark.parametrize("kind", ["plain", "causal", "bool", "added"])
def test_attention(check, kind):
    def program(query, key, value, keep):
        heads = (x.transpose(1, 2) for x in (query, key, value))
        mask = {"bool": keep, "added": keep.float().log()}.get(kind)
        return F.scaled_dot_product_attention(*heads, mask, is_causal=kind == "causal", scale=0.3)

    keep = sample(2, 1, 7, 9, dtype=torch.bool)
    keep[0, 0, 3] = False
    check(with_gradients(program), leaf(2, 7, 3, 16), leaf(2, 9, 3, 16), leaf(2, 9, 3, 16), keep)


def test_attention_with_a_mask_that_learns(check):
    check(
        with_gradients(lambda x, bias: F.scaled_dot_product_attention(x, x, x, bias)),
        leaf(2, 3, 5, 8),
        leaf(5, 5),
    )


@pytest.mark.parametrize("labels", [2, [2, 0, 3, 1]], ids=["number", "vector"])
@pytest.mark.parametrize("reduction", [0, 1, 2])
def test_the_likelihoods_gradient_for_one_sample(check, labels, reduction):
    def program(grad, scores, target, weight, total):
        return torch.ops.aten.nll_loss_backward(grad, scores, target, weight, reduction, 1, total)

    check(program, sample(1), sample(4), torch.tensor(labels), torch.rand(4), torch.tensor(3.0))


def test_batch_norm_of_a_constant_channel_is_zero(check):
    x = torch.rand(1, 16, 1, 1).expand(3, 16, 9, 7) * 30
    check(
        lambda x: torch.nn.functional.batch_norm(x, None, None, training=True).round(decimals=2), x
    )


@pytest.mark.parametrize("name", ["mse_loss", "smooth_l1_loss", "binary_cross_entropy_with_logits"])
def test_a_loss_of_mixed_dtypes(check, name):
    loss, target = getattr(torch.nn.functional, name), torch.rand(3, 5, dtype=torch.float64)
    check(with_gradients(loss), leaf(3, 5), target, rtol=1.3e-6, atol=1e-5)
