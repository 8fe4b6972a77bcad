"""Ops that stand for a whole layer."""

import pytest
import torch
import torchvision
from samples import leaf, sample, with_gradients
from torch import nn

LAYER = {"rtol": 1e-4, "atol": 1e-4}


@pytest.mark.parametrize("dim", [0, 2])
def test_weight_norm(check, dim):
    lengths = leaf(*(size if i == dim else 1 for i, size in enumerate((4, 3, 5))))
    check(with_gradients(lambda v, g: torch._weight_norm(v, g, dim)), leaf(4, 3, 5), lengths)


@pytest.mark.parametrize("is_masked", [False, True])
def test_deformable_convolution(check, is_masked):
    def program(x, offsets, weight, bias, *mask):
        return torchvision.ops.deform_conv2d(
            x, offsets, weight, bias, (2, 1), (1, 2), (1, 2), *mask
        )

    inputs = leaf(2, 4, 7, 6), leaf(2, 24, 4, 8), leaf(6, 2, 3, 2), leaf(6)
    check(with_gradients(program), *inputs, *[leaf(2, 12, 4, 8)] * is_masked, **LAYER)


MASKS = {
    "none": (None, None),
    "queries": (torch.ones(5, 5).triu(1).bool(), 0),
    "padding": (torch.tensor([[0, 0, 0, 1, 1], [1] * 5]).bool(), 1),
    "whole": ((torch.arange(100).view(2, 2, 5, 5) % 3 == 0), 2),
}


@pytest.mark.parametrize("masking", MASKS)
def test_the_fast_path_of_attention(check, masking):
    mask, kind = MASKS[masking]

    def program(x, weight, bias, out, shift, *given):
        arguments = x, x, x, 8, 2, weight, bias, out, shift, *(given or [None])
        return torch._native_multi_head_attention(*arguments, True, masking != "whole", kind)

    weights = sample(24, 8), sample(24), sample(8, 8), sample(8)
    check(program, sample(2, 5, 8), *weights, *[mask] * (mask is not None), **LAYER)


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_fast_path_of_an_encoder_layer(norm_first):
    activation = "gelu" if norm_first else "relu"
    layer = nn.TransformerEncoderLayer(
        8, 2, 16, 0, activation, batch_first=True, norm_first=norm_first
    )
    x, padding = sample(2, 5, 8), torch.tensor([[0, 0, 0, 1, 1], [0] * 5]).bool()
    with torch.no_grad():
        compiled = torch.compile(layer.eval(), backend="lazuli", fullgraph=True)
        torch.testing.assert_close(compiled(x, None, padding), layer(x, None, padding), **LAYER)


@pytest.mark.parametrize("padding", [[0, 0, 0, 1, 1], [1, 0, 0, 1, 0]])
def test_an_encoder_with_padding_takes_the_general_path_on_the_lazy_device(padding, monkeypatch):
    monkeypatch.setenv("LAZULI_STRICT", "1")
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    encoder, x = nn.TransformerEncoder(layer, 2).eval(), sample(2, 5, 8)
    mask = torch.tensor([padding, [0] * 5]).bool()
    expected = encoder(x, None, mask)
    with torch.no_grad():
        found = encoder.to("lazy")(x.to("lazy"), None, mask.to("lazy"))
    torch.testing.assert_close(found.cpu(), expected, **LAYER)
