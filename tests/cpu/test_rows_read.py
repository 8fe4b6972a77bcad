"""Only the rows of a result that are read are computed, in both directions."""

import copy
import random
import re

import lazuli
import pytest
import torch
import torch.nn.functional as F
from counters import compiles
from export_models import bert, tokens
from lazuli import _C
from quantized_models import CONFIGS
from torch import nn
from torchao.quantization import quantize_


@pytest.fixture(autouse=True)
def new_graphs():
    """The bounds of a slice would otherwise become symbols from one case to the next."""
    _C.forget_graphs()


def lazily(program, *inputs):
    """The result, and the sizes of the products that made it."""
    with lazuli.profile() as profile:
        result = program(*(x.to("lazy") for x in inputs))
    sizes = re.findall(r"\d+x\d+x\d+", " ".join(each.name for each in profile.kernels))
    return result.cpu(), set(sizes)


@pytest.mark.parametrize(
    ("read", "product"),
    [
        (lambda y: y[:, 0], "3x20x24"),
        (lambda y: y[:, -1:, 3:9], "3x20x24"),
        (lambda y: y[:, 2:6], "12x20x24"),
        (lambda y: y[1], "16x20x24"),
        (lambda y: y[:, 1:], "48x20x24"),
        (lambda y: y[:, 0] + y[:, 1], "48x20x24"),
        (lambda y: y.softmax(1)[:, 0], "48x20x24"),
        (lambda y: y[:, :0], None),
    ],
)
def test_a_slice_moves_up_through_a_matmul_and_a_norm(read, product):
    def program(x, weight, bias):
        return read(F.layer_norm(F.gelu(F.linear(x, weight, bias)), [24])) * 2

    inputs = torch.randn(3, 16, 20), torch.randn(24, 20), torch.randn(24)
    found, products = lazily(program, *inputs)
    torch.testing.assert_close(found, program(*inputs))
    assert products == {product} - {None}


@pytest.mark.parametrize("keys", [16, 21])
@pytest.mark.parametrize("masking", ["none", "causal", "by query", "by key"])
@pytest.mark.parametrize("rows", [slice(0, 1), slice(0, 3), slice(7, 9), slice(15, 16)], ids=str)
def test_a_slice_moves_up_to_the_queries_of_attention(keys, masking, rows):
    def program(query, key, value, mask):
        mask = {"by query": mask, "by key": mask[:1]}.get(masking)
        y = F.scaled_dot_product_attention(query, key, value, mask, is_causal=masking == "causal")
        return y.transpose(1, 2).flatten(2)[:, rows] * 2

    inputs = *(torch.randn(2, 3, n, 8) for n in (16, keys, keys)), torch.randn(16, keys)
    found, products = lazily(program, *inputs)
    torch.testing.assert_close(found, program(*inputs))
    keeps_all = masking == "causal" and rows.start > 0 and rows.start + 1 != keys
    assert products == {f"{16 if keeps_all else rows.stop - rows.start}x8x{keys}"}


@pytest.mark.parametrize("scheme", CONFIGS)
@torch.no_grad()
def test_a_quantized_layer_gives_the_same_rows(scheme):
    layer, x = nn.Sequential(nn.Linear(64, 64)), torch.randn(2, 32, 64)
    quantize_(layer, CONFIGS[scheme])
    layer.to("lazy")
    whole = layer(x.to("lazy")).cpu()
    torch.testing.assert_close((layer(x.to("lazy"))[:, -1] + 0).cpu(), whole[:, -1])


STEPS = [
    lambda x, w: x @ w,
    lambda x, w: F.layer_norm(x, [12], w[0]),
    lambda x, w: x + x.mean(1, keepdim=True),
    lambda x, w: x.tanh() * w[:, :1],
    lambda x, w: x.transpose(1, 2),
    lambda x, w: x.flip(1),
    lambda x, w: (x @ x.mT / 12).softmax(-1) @ x,
    lambda x, w: torch.cat([-x[..., 6:], x[..., :6]], -1),
    lambda x, w: (x.reshape(-1, 24) @ w.repeat(2, 2)).view(x.shape),
    lambda x, w: x + F.scaled_dot_product_attention(*[x[:, None]] * 3)[:, 0],
    lambda x, w: x + F.scaled_dot_product_attention(*[x[:, None]] * 3, is_causal=True)[:, 0],
]


@pytest.mark.parametrize("seed", range(40))
def test_random_programs_and_their_gradients(seed):
    chance = random.Random(seed)
    steps = [chance.choice(STEPS[-2:]), *chance.choices(STEPS, k=3)]
    dim, start, count = chance.randrange(3), chance.randrange(3), chance.randint(1, 2)

    def program(x, w):
        x, w = x.requires_grad_(), w.requires_grad_()
        y = x
        for step in steps:
            y = step(y, w)
        loss = (y * w).narrow(dim, start, count).sin().sum()
        return torch.cat([part.flatten() for part in (loss, *torch.autograd.grad(loss, (x, w)))])

    inputs = torch.randn(4, 12, 12), torch.randn(12, 12) / 4
    found, expected = lazily(program, *inputs)[0], program(*(x.double() for x in inputs))
    assert (found - expected).norm() <= 1e-4 * expected.norm()


def gradients(model, ids, mask, device):
    model = copy.deepcopy(model).to(device).train()
    with lazuli.profile() as profile:
        model(ids.to(device), attention_mask=mask.to(device)).logits.square().sum().backward()
    return {name: weight.grad.cpu() for name, weight in model.named_parameters()}, profile


def test_a_classifier_trains_on_one_row_of_its_last_layer():
    model, inputs = bert()
    found, profile = gradients(model, *inputs, "lazy")
    torch.testing.assert_close(found, gradients(model, *inputs, "cpu")[0])
    for product in "2x64x128", "2x128x64", "128x2x64", "64x2x128":
        assert product in str(profile)
    assert sum(each.calls for each in profile.kernels if "24x64x128" in each.name) == 2


@torch.no_grad()
def test_new_lengths_need_no_new_graph():
    model, seen = bert()[0], []
    moved = copy.deepcopy(model).to("lazy")
    for batch, length in (2, 12), (3, 17), (4, 9), (5, 30), (2, 3):
        ids, mask = tokens(batch, length)
        found = moved(ids.to("lazy"), attention_mask=mask.to("lazy")).logits.cpu()
        torch.testing.assert_close(found, model(ids, attention_mask=mask).logits)
        seen.append(compiles()[0])
    assert seen[2] == seen[3]


def attended(x):
    return F.scaled_dot_product_attention(*[x[:, None]] * 3)[:, 0]


@pytest.mark.parametrize(
    "forward",
    [
        lambda x, w: x.masked_fill(x > 1.5, torch.nan) @ w,
        lambda x, w: attended(x.masked_fill(x > 1.5, torch.nan)) @ w,
        lambda x, w: (attended(x) + x).sqrt() @ w,
        lambda x, w: ((attended(x) + x) @ w).log().tanh(),
    ],
)
def test_a_nan_in_a_row_that_is_not_read_reaches_the_gradients_as_in_eager(forward):
    def program(x, w):
        loss = forward(x.requires_grad_(), w.requires_grad_())[:, 0].sum()
        return torch.cat([grad.flatten() for grad in torch.autograd.grad(loss, (x, w))])

    x, w = torch.rand(2, 8, 4), torch.rand(4, 4)
    x[:, 5, 1], x[:, 6, 2] = 2, -9
    expected = program(x.clone(), w.clone())
    assert expected.isnan().any()
    torch.testing.assert_close(lazily(program, x, w)[0], expected, equal_nan=True)
