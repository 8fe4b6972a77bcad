"""Exports keep a quantized model's integers."""

import re

import lazuli
import pytest
import torch
import torch.nn.functional as F
from backend_choice import using
from lazuli._bench.quantizing import statically_quantized
from quantized_models import CONFIGS, Block, quantized, relative_error
from torch import nn

decomposed = torch.ops.quantized_decomposed
each_target = pytest.mark.parametrize("target", ["linalg", "tosa", "stablehlo"])
CONTRACTION = r"(?:tosa|linalg|stablehlo)\.\w*(?:matmul|conv(?!ert)|dot_general)\w*.*"


def contractions(module):
    """Whether each one multiplies integers."""
    return ["xf32>" not in line for line in re.findall(CONTRACTION, str(module))]


@each_target
@pytest.mark.parametrize("scheme", CONFIGS)
@torch.no_grad()
def test_a_layer_keeps_its_integers(target, scheme, tmp_path):
    layer, x = quantized(nn.Linear(96, 40), scheme), torch.randn(2, 5, 96)
    lazuli.export(layer, (x,), target=target).save(tmp_path / "layer.mlir")
    module = lazuli.load(tmp_path / "layer.mlir")
    assert relative_error(module(x), layer(x)) < 1e-5
    is_integer = "dynamic" in scheme and scheme not in ("dynamic int4", "dynamic int8 by groups")
    assert set(contractions(module)) == {is_integer}
    assert not re.search(r"constant?.*(96x40|40x96|40x\dx\d\d)xf32", str(module))


@pytest.mark.parametrize("target", ["linalg", "stablehlo"])
@torch.no_grad()
def test_dynamic_sizes(target):
    layer, x = quantized(nn.Linear(32, 16), "asymmetric dynamic int8"), torch.randn(9, 32)
    sizes = ({0: torch.export.Dim("rows")},)
    module = lazuli.export(layer, (x[:5],), target=target, dynamic_shapes=sizes)
    assert relative_error(module(x), layer(x)) < 1e-5 and contractions(module) == [True]


@each_target
@pytest.mark.parametrize("weights", ["embedded", "arguments"])
@torch.no_grad()
def test_a_static_network(target, weights):
    x = torch.randn(2, 3, 32, 32)
    model = statically_quantized(Block().eval(), (x,))
    module = lazuli.export(model, (x,), target=target, weights=weights)
    assert relative_error(module(x), model(x)) < 5e-3 and all(contractions(module))
    if weights == "embedded":
        assert len(contractions(module)) == 4
        assert target != "linalg" or "conv_2d_nchw_fchw_q" in str(module)


class Layer(nn.Module):
    """From integers to integers, as PT2E leaves it."""

    def __init__(self, dtype, shape, groups, residual, weight_zero):
        super().__init__()
        self.grid, self.groups, self.residual = (
            (torch.iinfo(dtype).min, torch.iinfo(dtype).max, dtype),
            groups,
            residual,
        )
        self.weight = nn.Buffer(torch.randint(-128, 128, shape, dtype=torch.int8))
        self.scales, self.bias = (
            nn.Buffer(torch.rand(shape[0]) / 300 + 1e-3),
            nn.Buffer(torch.randn(shape[0])),
        )
        self.zeros = nn.Buffer(torch.full(shape[:1], weight_zero))

    def forward(self, integers):
        x = decomposed.dequantize_per_tensor(integers, 0.02, 17, *self.grid)
        weight = decomposed.dequantize_per_channel(
            self.weight, self.scales, self.zeros, 0, -128, 127, torch.int8
        )
        if weight.dim() == 2:
            y = F.linear(x, weight, self.bias)
        else:
            convolve = F.conv1d if weight.dim() == 3 else F.conv2d
            y = convolve(x, weight, self.bias, padding=1, groups=self.groups)
        y = F.hardtanh(y + x if self.residual else y, -1, 3)
        return decomposed.quantize_per_tensor(y, 0.031, 40, *self.grid)


@each_target
@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8], ids=str)
@pytest.mark.parametrize(("residual", "weight_zero"), [(False, 0), (True, 0), (False, 5)])
@pytest.mark.parametrize(
    ("shape", "groups"),
    [((8, 8), 1), ((8, 8, 3), 1), ((8, 8, 3, 3), 1), ((8, 1, 3, 3), 8), ((8, 4, 3, 3), 2)],
    ids=str,
)
def test_a_static_layer_is_within_a_step(target, dtype, residual, weight_zero, shape, groups):
    layer = Layer(dtype, shape, groups, residual, weight_zero)
    x = torch.randint(256, (9, 8, 8, 8)[: max(len(shape), 3)]).to(dtype)
    module = lazuli.export(layer, (x,), target=target)
    steps = (module(x).int() - layer(x).int()).abs()
    assert steps.max() <= 1 and steps.float().mean() < 5e-3 and all(contractions(module))
    if target == "tosa" and weight_zero == 0:
        assert "f32" not in str(module) and "tosa.rescale" in str(module)


@torch.no_grad()
def test_tosa_pools_the_integers():
    x = torch.randn(1, 3, 32, 32)
    text = str(lazuli.export(statically_quantized(Block().eval(), (x,)), (x,), target="tosa"))
    assert text.count("tosa.rescale") == 2 and re.search(r"max_pool2d.*xi8>$", text, re.MULTILINE)


def test_a_backend_gets_the_integers():
    modules, layer, x = [], quantized(nn.Linear(32, 16), "dynamic int8"), torch.randn(4, 32)
    expected = layer(x)
    lazuli.register_backend("integers", "tosa", lambda module: modules.append(module) or module)
    with using("integers"), torch.no_grad():
        found = layer.to("lazy")(x.to("lazy")).cpu()
    assert relative_error(found, expected) < 1e-5 and contractions(modules[-1]) == [True]
