import math
import re
from collections import Counter

import lazuli
import pytest
import torch
import torch.nn.functional as F
import torchvision
from export_models import assert_near
from named_cases import CASES
from torch import nn
from tosa_checks import assert_valid_tosa

each_target = pytest.mark.parametrize("target", ["linalg", "tosa", "stablehlo"])


def ops_of(module, target):
    return Counter(re.findall(rf'= "?{target}\.(?!const)(\w+)', str(module)))


@each_target
@pytest.mark.parametrize("name", CASES)
def test_a_layer_is_the_op_that_the_target_has_for_it(name, target):
    layer, shape, ops = CASES[name]
    x = torch.randn(shape) * 4
    module = lazuli.export(layer, (x,), target=target)
    torch.testing.assert_close(module(x), layer(x))
    if target in ops:
        assert any(op.startswith(ops[target]) for op in ops_of(module, target))
    if target == "tosa":
        assert_valid_tosa(module)


@each_target
def test_infinities_and_nans_pass_through_named_ops(target):
    def program(x):
        return F.max_pool2d(x, 3, 1, 1), x.argmax(-1), x.argmin(-1), x.relu(), x.softmax(-1)

    x = torch.full((1, 1, 6, 4), -math.inf)
    x[0, 0, 4:] = torch.tensor([[1, math.nan, math.inf, math.nan], [-3e38, 2, 2, -3e38]])
    module = lazuli.export(program, (x,), target=target)
    torch.testing.assert_close(module(x), program(x), equal_nan=True)


def test_a_resize_that_eager_rounds_otherwise_keeps_its_results():
    x = torch.arange(26.0).view(1, 1, 26)
    for size in range(20, 60, 3):
        module = lazuli.export(lambda x, size=size: F.interpolate(x, size), (x,), target="tosa")
        assert torch.equal(module(x), F.interpolate(x, size))


def with_statistics(model):
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            for tensor in layer.weight, layer.bias, layer.running_mean, layer.running_var:
                tensor.data.uniform_(0.5, 1.5)
    return model.eval()


def test_a_network_in_tosa_is_transposed_only_at_its_input():
    model = with_statistics(torchvision.models.mobilenet_v2(width_mult=0.25, num_classes=5))
    x = torch.randn(2, 3, 64, 64)
    module = lazuli.export(model, (x,), target="tosa")
    assert_near(module(x), model(x))
    ops = ops_of(module, "tosa")
    assert (ops["conv2d"], ops["depthwise_conv2d"], ops["clamp"]) == (35, 17, 35)
    assert ops["transpose"] == 1
    assert ops["add"] == 12  # the residuals and the classifier's bias
    assert ops["mul"] == 1  # the mean


@each_target
@pytest.mark.parametrize("kind", [nn.Conv2d, nn.ConvTranspose2d])
def test_batch_norm_goes_into_the_filter(kind, target):
    model, x = (
        with_statistics(nn.Sequential(kind(3, 4, 3), nn.BatchNorm2d(4))),
        torch.randn(2, 3, 6, 6),
    )
    module = lazuli.export(model, (x,), target=target)
    torch.testing.assert_close(module(x), model(x))
    assert not re.findall(r"sqrt|\.mul", str(module))


def test_an_infinite_scale_stays_out_of_the_filter():
    convolution, scale = nn.Conv2d(3, 2, 3), torch.tensor([2, math.inf]).view(2, 1, 1)
    x = torch.randn(1, 3, 5, 5)
    module = lazuli.export(lambda x: convolution(x) * scale, (x,), target="linalg")
    torch.testing.assert_close(module(x), convolution(x) * scale)


@each_target
def test_folding_stores_a_tied_weight_once(target):
    model = nn.Sequential(nn.Embedding(1000, 64), nn.Linear(64, 1000, bias=False))
    model[1].weight, ids = model[0].weight, torch.tensor([3, 999])
    module = lazuli.export(lambda ids: model(ids.clamp(0, 999)), (ids,), target=target)
    torch.testing.assert_close(module(ids), model(ids))
    main, _, _ = str(module).partition("@checks")
    assert len(re.findall(r"= \S*const.*tensor<(1x)?(1000x64|64x1000)xf32>\n", main)) == 1


@pytest.mark.parametrize(
    ("target", "dtype", "name"),
    [(target, torch.float16, "f16") for target in ("linalg", "tosa", "stablehlo")]
    + [(target, torch.bfloat16, "bf16") for target in ("linalg", "stablehlo")],
)
def test_half_precision_is_multiplied_as_it_is_and_summed_in_float32(target, dtype, name):
    for layer, shape in (nn.Linear(4096, 2), (1, 4096)), (nn.Conv2d(1024, 2, 2), (1, 1024, 2, 2)):
        nn.init.ones_(layer.to(dtype).weight), nn.init.constant_(layer.bias, -4096)
        x = torch.ones(shape, dtype=dtype)
        module = lazuli.export(layer, (x,), target=target)
        (line,) = re.findall(r"\.(?:matmul|dot_general|conv2d|conv_2d|convolution).*", str(module))
        assert line.count(f"x{name}>") >= 2
        assert not module(x).any()
