"""A file gives eager's results. `make test-arm` runs these under QEMU."""

import copy
import random

import lazuli
import pytest
import torch
import torch.nn.functional as F
from built_files import Built
from export_models import MODELS, assert_near, logits_of, tokens
from lazuli._bench.quantizing import statically_quantized
from quantized_models import CONFIGS, Block, quantized
from torch import nn
from torch.export import Dim


def with_open_sizes(model, *inputs, **options):
    shapes = [[Dim.AUTO] * x.dim() for x in inputs]
    return Built(lazuli.export(model, inputs, dynamic_shapes=shapes), **options)


@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_a_model_at_other_sizes_in_an_empty_environment(name):
    model, inputs = MODELS[name]()
    if name == "resnet18":
        calls = [(torch.randn(shape),) for shape in [(1, 3, 40, 33), (3, 3, 64, 96)]]
    else:
        inputs = tokens(2, 12)[: len(inputs)]
        calls = [tokens(*sizes)[: len(inputs)] for sizes in [(2, 1), (1, 40), (3, 7), (2, 130)]]
    built = with_open_sizes(model, *inputs, by_command=True)
    for call in inputs, *calls:
        assert_near(built(*call), logits_of(model, call))


@pytest.mark.parametrize("threads", [1, 3, 64])
@torch.no_grad()
def test_any_number_of_threads(threads):
    model = nn.Sequential(nn.Conv2d(32, 64, 3), nn.ReLU(), nn.Flatten(), nn.Linear(92416, 70))
    x = torch.randn(2, 32, 40, 40)
    assert_near(Built(lazuli.export(model, (x,)), threads=threads)(x), model(x))


@pytest.mark.parametrize("seed", range(24))
def test_convolutions_and_their_gradients(seed):
    choose, rank = random.Random(seed).choice, 1 + seed % 3
    groups, inputs, outputs = choose([(1, 3, 70), (1, 40, 9), (2, 20, 33), (12, 1, 1), (3, 1, 2)])
    taps, stride, padding, dilation = (
        [choose(each) for _ in range(rank)] for each in ([1, 2, 3], [1, 2, 3], [0, 1, 2], [1, 1, 2])
    )
    settings = stride, padding, dilation, False, [0] * rank, groups
    filters, bias = torch.randn(groups * outputs, inputs, *taps), torch.randn(groups * outputs)

    def all_directions(x, changing):
        y = torch.convolution(x, filters.to(x.dtype), bias.to(x.dtype), *settings)
        wanted = [True, True, False]
        return y, *torch.ops.aten.convolution_backward(y, x, changing, None, *settings, wanted)[:2]

    x = torch.randn(2, groups * inputs, *(choose([5, 8, 13]) for _ in taps))
    changing = torch.randn(filters.shape)
    found = Built(lazuli.export(all_directions, (x, changing)), threads=3)(x, changing)
    for got, truth in zip(found, all_directions(x.double(), changing.double()), strict=True):
        assert_near(got.double(), truth, 1e-6)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@torch.no_grad()
def test_weights_in_half_precision(dtype):
    model = nn.Sequential(nn.Linear(300, 700), nn.GELU(), nn.Linear(700, 20)).to(dtype)
    built = with_open_sizes(model, torch.randn(5, 300).to(dtype))
    for rows in 1, 5, 200:
        x = torch.randn(rows, 300).to(dtype)
        assert_near(built(x).float(), model(x).float(), 1e-2)


@pytest.mark.parametrize("scheme", CONFIGS)
@torch.no_grad()
def test_quantized_layers(scheme):
    layer = quantized(nn.Sequential(nn.Linear(256, 72)), scheme)
    built = with_open_sizes(layer, torch.randn(3, 256))
    for rows in 2 if "by tensor" in scheme else 1, 3, 50:  # torchao treats one row apart
        x = torch.randn(rows, 256)
        assert_near(built(x), layer(x), 1e-5)


@torch.no_grad()
def test_a_quantized_weight_takes_four_bits():
    layer = quantized(nn.Sequential(nn.Linear(1024, 1024)), "dynamic int4")
    assert (built := Built(lazuli.export(layer, (torch.randn(1, 1024),))))
    assert built.path.stat().st_size < 0.7 * 1024**2


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8], ids=str)
@pytest.mark.parametrize("most", [7, 127])
def test_quantized_products_are_exact_at_the_ends_of_the_range(dtype, most):
    weight = torch.randint(-most - 1, most + 1, (1100, 83), dtype=torch.int8)
    weight[:, 0], weight[:, 1] = -most - 1, most
    filters = weight[:1080, :32].reshape(-1)[: 32 * 32 * 9].view(32, 32, 3, 3).clone()

    def products(x):
        images = x[:, :1024].reshape(1, 32, -1, 32).float() - 3
        return (x.float() - 3) @ weight.float(), F.conv2d(images, filters.float(), padding=1)

    limits = torch.iinfo(dtype)
    for rows in 1, 4, 61:
        x = torch.randint(limits.min, limits.max + 1, (rows, 1100), dtype=dtype)
        x[0], x[-1, :550] = limits.max, limits.min
        found = Built(lazuli.export(products, (x,)))(x)
        assert torch.equal(found[0], ((x.double() - 3) @ weight.double()).float())
        images = x[:, :1024].reshape(1, 32, -1, 32).double() - 3
        assert torch.equal(found[1], F.conv2d(images, filters.double(), padding=1).float())


@torch.no_grad()
def test_a_statically_quantized_network():
    x = torch.randn(2, 3, 32, 32)
    model = statically_quantized(Block().eval(), (x,))
    assert_near(Built(lazuli.export(model, (x,)))(x), model(x), 1e-2)


class Step(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model, self.optimizer = model, torch.optim.SGD(model.parameters(), 0.05, momentum=0.9)

    def forward(self, x, labels):
        self.optimizer.zero_grad()
        loss = F.cross_entropy(self.model(x), labels)
        loss.backward()
        self.optimizer.step()
        return loss.detach()


def test_a_training_step():
    model, batch = Block(), (torch.randn(8, 3, 24, 24), torch.randint(10, (8,)))
    built, eager = Built(lazuli.export(Step(model), batch)), Step(copy.deepcopy(model))
    losses = torch.stack([built(*batch) for _ in range(5)])
    assert_near(losses, torch.stack([eager(*batch) for _ in range(5)]))
    assert losses[-1] < losses[0]


def test_sizes_that_depend_on_the_data():
    layer = nn.Linear(4, 20).requires_grad_(False)

    def program(x):
        y = layer(x[x[:, 0] > 0]).relu()
        return y[y[:, 1] > 0.3].cumsum(0), F.pad(y, (0, 0, 1, 1)).sum(0), x + 1

    built = with_open_sizes(program, torch.randn(30, 4))
    for x in torch.randn(30, 4), torch.randn(200, 4), -torch.ones(5, 4), torch.ones(1, 4):
        torch.testing.assert_close(built(x), program(x))


def test_sums_of_nothing():
    def program(a, b, images):
        grad = torch.nn.grad.conv2d_weight(images, (2, 2, 3, 3), images, padding=1)
        attended = F.scaled_dot_product_attention(b.T[None], a[None], a[None])
        return (a.T @ a + 1).relu(), a @ b, grad, attended

    example = torch.ones(5, 32), torch.ones(32, 7), torch.ones(3, 2, 4, 6)
    shapes = [{0: Dim.DYNAMIC}, None, {0: Dim.DYNAMIC}]
    built = Built(lazuli.export(program, example, dynamic_shapes=shapes))
    inputs = torch.ones(0, 32), torch.ones(32, 7), torch.ones(0, 2, 4, 6)
    torch.testing.assert_close(built(*inputs), program(*inputs))


def test_branches_loops_and_numbers():
    def program(x, count, factor):
        y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
        y = torch.while_loop(lambda y: y.abs().sum() < 50, lambda y: (y * 2,), (y,))[0]
        return y[:count] * factor

    shapes = None, Dim.DYNAMIC, Dim.DYNAMIC
    built = Built(lazuli.export(program, (torch.ones(9), 4, 0.5), dynamic_shapes=shapes))
    for call in (torch.ones(9), 3, 2.5), (-torch.rand(9), 7, -1.0):
        torch.testing.assert_close(built(*call), program(*call))
