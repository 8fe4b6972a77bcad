"""The blocked attention kernel, at sizes that reach each of its cases."""

import lazuli
import pytest
import torch
import torch.nn.functional as F
from backend_choice import using


@pytest.fixture(autouse=True, params=[1, 3], ids="{}-threads".format)
def threads(request, plan_for_threads):
    plan_for_threads(request.param)


def heads_of(queries, keys, heads=4, shared=4, width=40, value_width=40, batch=2):
    sizes = (queries, heads, width), (keys, shared, width), (keys, shared, value_width)
    return [torch.randn(batch, *each).transpose(1, 2) for each in sizes]


def both_directions(tensors, move, mask=None, **options):
    leaves = [move(x).detach().requires_grad_() for x in tensors]
    if mask is not None:
        mask = move(mask) if mask.is_floating_point() else mask.to(leaves[0].device)
    result = F.scaled_dot_product_attention(*leaves, mask, enable_gqa=True, **options)
    seed = torch.randn(result.shape, generator=torch.Generator().manual_seed(1))
    grads = torch.autograd.grad(result, leaves, move(seed.to(tensors[0].dtype)))
    return [x.detach().cpu() for x in (result, *grads)]


def assert_matches_float64(tensors, tolerance=3e-6, **options):
    with lazuli.profile() as profile:
        found = both_directions(tensors, lambda x: x.to("lazy"), **options)
    assert sum(kernel.calls for kernel in profile.kernels if kernel.operations) == 2
    for got, want in zip(
        found, both_directions(tensors, torch.Tensor.double, **options), strict=True
    ):
        assert got.dtype == tensors[0].dtype
        assert (got - want).norm() <= tolerance * (want.norm() + 1)


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(
    ("queries", "keys"),
    [
        (1, 1),
        (1, 1000),
        (3, 145),
        (12, 300),
        (13, 1000),
        (70, 70),
        (200, 143),
        (95, 300),
        (389, 389),
    ],
)
def test_lengths(queries, keys, is_causal):
    assert_matches_float64(heads_of(queries, keys), is_causal=is_causal)


@pytest.mark.parametrize("queries", [1, 130])
@pytest.mark.parametrize(("heads", "shared"), [(9, 3), (14, 2), (5, 1), (1, 1)])
def test_heads_that_share_their_keys(queries, heads, shared):
    tensors = heads_of(queries, 530, heads, shared, batch=1)
    assert_matches_float64(tensors, is_causal=queries > 1)


@pytest.mark.parametrize(("width", "value_width"), [(1, 1), (7, 130), (192, 24), (256, 256)])
@pytest.mark.parametrize("queries", [2, 50])
def test_widths(queries, width, value_width):
    assert_matches_float64(heads_of(queries, 160, width=width, value_width=value_width), scale=0.1)


def distances(queries, keys):
    return torch.arange(queries)[:, None] + (keys - queries) - torch.arange(keys)


MASKS = {
    "window": lambda d: (d >= 0) & (d < 40),
    "filled-part": lambda d: (torch.arange(d.shape[1]) < 120)[None],
    "left-padding": lambda d: torch.arange(d.shape[1]) >= torch.tensor([0, 210]).view(2, 1, 1, 1),
    "by-head": lambda d: torch.rand(4, *d.shape) < 0.5,
    "whole-rows": lambda d: d[:, :1] % 3 == 0,
    "transposed": lambda d: (torch.rand(d.shape[::-1]) < 0.5).T,
    "slopes": lambda d: d.abs() * -0.01,
    "added-window": lambda d: ((d >= 0) & (d < 40)).float().log(),
    "lowest-float": lambda d: (d < 0) * torch.finfo().min,
}


@pytest.mark.parametrize("queries", [1, 5, 150])
@pytest.mark.parametrize("name", MASKS)
def test_masks(name, queries):
    assert_matches_float64(
        heads_of(queries, 320, shared=2), mask=MASKS[name](distances(queries, 320))
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.bfloat16, 4e-3), (torch.float16, 5e-4)])
@pytest.mark.parametrize("queries", [1, 100])
def test_half_precision(dtype, tolerance, queries):
    tensors = [x.to(dtype) for x in heads_of(queries, 210, shared=2)]
    assert_matches_float64(tensors, tolerance)


@pytest.mark.parametrize("queries", [4, 20])
def test_scores_that_would_overflow_without_their_peak(queries):
    query, key, value = heads_of(queries, 300)
    assert_matches_float64([query * 10, key * torch.linspace(0, 10, 300)[:, None], value], 1e-4)


@pytest.mark.parametrize("which", range(3))
@pytest.mark.parametrize("queries", [4, 40])
def test_a_nan_reaches_what_it_does_in_eager(queries, which):
    tensors = heads_of(queries, 200)
    tensors[which][1, 2, 3, 5] = torch.nan
    found = F.scaled_dot_product_attention(*(x.to("lazy") for x in tensors)).cpu()
    query, key, value = tensors
    expected = (query @ key.mT / 40**0.5).softmax(-1) @ value
    torch.testing.assert_close(found, expected, equal_nan=True)


@pytest.mark.parametrize("is_causal", [False, True])
def test_dropout_drops_what_its_definition_does(is_causal):
    tensors = heads_of(130, 210, shared=2)

    def run():
        torch.manual_seed(3)
        return both_directions(tensors, lambda x: x.to("lazy"), dropout_p=0.3, is_causal=is_causal)

    with using("reference"):
        expected = run()
    torch.testing.assert_close(run(), expected, rtol=1e-4, atol=1e-5)
