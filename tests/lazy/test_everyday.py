"""Ordinary PyTorch code, in which the device is the only change."""

import copy
import io
import pickle
import subprocess
import sys

import lazuli
import pytest
import torch
import torch.utils.checkpoint
from samples import leaf, sample, with_gradients
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def network():
    return nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 2))


def on_both_devices(program):
    """`program(model, device)` gives tensors, which must agree."""
    model = network()
    expected = program(copy.deepcopy(model), "cpu")
    torch.testing.assert_close(program(model.to("lazy"), "lazy"), expected, check_device=False)


def batch(seed, device):
    return torch.randn(5, 6, generator=torch.Generator().manual_seed(seed)).to(device)


def fit(model, optimizer, device, seeds):
    for seed in seeds:
        optimizer.zero_grad()
        model(batch(seed, device)).square().mean().backward()
        optimizer.step()


def trained_parts(model):
    # The bias before batch norm has a gradient of pure rounding noise, which Adam would magnify.
    return [weight for name, weight in model.named_parameters() if name != "0.bias"]


def test_reading_values():
    x = torch.arange(6.0, device="lazy").view(2, 3) / 2
    assert str(x) == str(x.cpu())[:-1] + ", device='lazy:0')"
    assert (x[1, 1].item(), x.tolist(), f"{x[0, 1]:.2f}") == (
        2,
        [[0, 0.5, 1], [1.5, 2, 2.5]],
        "0.50",
    )
    assert (bool(x[0, 0]), int(x[1, 1]), [7, 8, 9][x[1, 1].long()], 2.5 in x) == (False, 2, 9, True)


@pytest.mark.parametrize("dtype", [None, torch.float64])
@pytest.mark.parametrize(
    "view",
    [
        lambda x: x,
        lambda x: x[1:].t(),
        lambda x: x[:, ::2],
        lambda x: x[2, 3],
        lambda x: x[:0],
        lambda x: x[:1].expand(3, -1),
    ],
)
def test_a_copy_on_the_host_is_laid_out_as_in_eager_and_independent(view, dtype):
    source = torch.randn(1025, 1023)
    x = view(source.to("lazy"))
    expected, found = (y.to("cpu", dtype, copy=True) for y in (view(source), x))
    torch.testing.assert_close(found, expected, rtol=0, atol=0, check_stride=True)
    assert found.untyped_storage().nbytes() == expected.untyped_storage().nbytes()
    found.zero_().resize_(source.numel() + 1)
    assert torch.equal(x.to("cpu", dtype), expected)


def test_deepcopy_is_independent_and_keeps_ties():
    model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
    model[1].weight = model[0].weight
    before = model[0].weight.detach().clone()
    twin = copy.deepcopy(model.to("lazy"))
    model[0].weight.data.zero_()
    assert twin[1].weight is twin[0].weight
    torch.testing.assert_close(twin[0].weight.cpu(), before)


def test_deepcopy_keeps_a_conjugate():
    z = torch.tensor([1 + 2j]).to("lazy").conj()
    twin, imaginary = copy.deepcopy((z, z.imag))
    assert (twin.item(), imaginary.item()) == (1 - 2j, -2)


def test_deepcopy_keeps_views_together(check):
    def program(x):
        whole, row = copy.deepcopy((x, x[1]))
        row.add_(5)
        return whole, row.storage_offset()

    check(program, sample(3, 4))


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("target", [None, "lazy", torch.device("lazy:0")], ids=str)
def test_save_and_load_keep_strides_and_aliases(zipped, target):
    x, file = sample(3, 4), io.BytesIO()
    pending = x.to("lazy").t() * 2
    torch.save(
        [pending, pending[1], nn.Parameter(pending + 1)],
        file,
        _use_new_zipfile_serialization=zipped,
    )
    file.seek(0)
    whole, row, weight = torch.load(file, map_location=target)
    assert (whole.device.type, whole.stride(), weight.requires_grad) == (
        "lazy" if target else "cpu",
        (1, 4),
        True,
    )
    torch.testing.assert_close(weight.cpu(), x.t() * 2 + 1)
    row.zero_()
    assert whole[1].tolist() == [0, 0, 0]


def test_pickle():
    assert pickle.loads(pickle.dumps(torch.ones(2, device="lazy") * 3)).tolist() == [3, 3]


def test_a_checkpoint_loads_without_lazuli(tmp_path):
    model = network().to("lazy")
    optimizer = torch.optim.AdamW(model.parameters())
    fit(model, optimizer, "lazy", range(2))
    torch.save([model.state_dict(), optimizer.state_dict()], tmp_path / "saved.pt")
    script = """
import sys, torch
sys.modules["lazuli"] = None
weights, optimizer = torch.load(sys.argv[1])
print(weights["3.bias"].tolist(), optimizer["state"][0]["exp_avg"].device)
"""
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "saved.pt"], capture_output=True, text=True
    )
    assert done.stdout == f"{model[3].bias.tolist()} cpu\n", done.stderr


@pytest.mark.parametrize("fused", [None, True])
def test_training_resumes_from_state_dicts(fused):
    def program(model, device):
        optimizer, file = torch.optim.AdamW(trained_parts(model), 0.01, fused=fused), io.BytesIO()
        fit(model, optimizer, device, range(3))
        torch.save([model.state_dict(), optimizer.state_dict()], file)
        file.seek(0)
        model = network().to(device)
        optimizer = torch.optim.AdamW(trained_parts(model), fused=fused)
        for part, state in zip((model, optimizer), torch.load(file), strict=True):
            part.load_state_dict(state)
        fit(model, optimizer, device, range(3, 6))
        return model.state_dict()

    on_both_devices(program)


OPTIMIZERS = [
    "Adadelta",
    "Adagrad",
    "Adam",
    "Adamax",
    "ASGD",
    "NAdam",
    "RAdam",
    "RMSprop",
    "Rprop",
    "SGD",
]


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizers(name):
    def program(model, device):
        fit(model, getattr(torch.optim, name)(trained_parts(model), lr=1e-3), device, range(3))
        return model.state_dict()

    on_both_devices(program)


@pytest.mark.parametrize("marks", [False, True])
def test_gradient_accumulation(marks):
    def program(model, device):
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for seed in range(6):
            model(batch(seed, device)).square().mean().backward()
            if marks:
                lazuli.mark_step()
            if seed % 3 == 2:
                optimizer.step()
                optimizer.zero_grad(set_to_none=False)
        return model.state_dict()

    on_both_devices(program)


def test_a_model_infers_in_inference_mode_and_then_trains():
    def program(model, device):
        with torch.inference_mode():
            inferred = [model.eval()(batch(seed, device)).cpu() for seed in range(3)]
        fit(model.train(), torch.optim.SGD(model.parameters(), 0.1), device, range(2))
        return inferred, model.state_dict()

    on_both_devices(program)


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing_replays_dropout(reentrant):
    x = torch.ones(200, device="lazy", requires_grad=True)
    y = torch.utils.checkpoint.checkpoint(
        lambda x: nn.functional.dropout(x * x), x, use_reentrant=reentrant
    )
    lazuli.mark_step()
    y.sum().backward()
    assert 0 < y.count_nonzero() < 200
    torch.testing.assert_close(x.grad, 2 * y.detach())


def test_hooks():
    def program(model, device):
        seen = []
        model[0].register_forward_pre_hook(lambda _, inputs: inputs[0] + 1)
        model[2].register_forward_hook(lambda _, inputs, output: seen.append(output.cpu()))
        model[3].register_full_backward_hook(lambda _, inputs, outputs: (inputs[0] * 2,))
        model[3].weight.register_hook(lambda grad: grad.clamp(max=grad.mean().item()))
        model[3].bias.register_post_accumulate_grad_hook(lambda bias: seen.append(bias.grad + 1))
        model(batch(0, device)).square().sum().backward()
        return seen, [weight.grad for weight in model.parameters()]

    on_both_devices(program)


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(context, grad):
        return grad * 3 * context.saved_tensors[0] ** 2


def test_a_custom_function_and_its_second_derivative(check):
    def slope(x):
        return torch.autograd.grad(Cube.apply(x).sum(), x, create_graph=True)[0]

    check(with_gradients(slope), leaf(7))


@pytest.mark.parametrize("device", ["lazy", "cpu"])
def test_generators(device):
    generator, default = torch.Generator(device=device).manual_seed(3), torch.get_rng_state()

    def draw():
        return torch.randn(9, generator=generator, device="lazy").tolist()

    state, first, second = generator.get_state(), draw(), draw()
    generator.set_state(state)
    assert (generator.device.type, generator.initial_seed(), draw()) == (device, 3, first)
    assert first != second == draw()
    assert isinstance(generator, torch.Generator) and torch.equal(torch.get_rng_state(), default)


def test_fork_rng():
    with torch.random.fork_rng(device_type="lazy"):
        inside = torch.rand(4, device="lazy")
    assert torch.equal(torch.rand(4, device="lazy"), inside)


def test_the_default_device():
    with torch.device("lazy"):
        model = network()
        assert model(torch.randn(5, 6)).isfinite().all()
    assert 0 < model[0].weight.abs().max() <= 6**-0.5


@pytest.mark.parametrize("source", ["cpu", "lazy"])
def test_data_loader_workers(source):
    x = sample(12, 3)
    loader = DataLoader(TensorDataset(x.to(source) * 2), batch_size=4, num_workers=2, timeout=120)
    batches = [part.to("lazy") + 1 for (part,) in loader]
    torch.testing.assert_close(torch.cat(batches).cpu(), x * 2 + 1)


def test_the_patches_leave_the_cpu_alone():
    with torch.autocast("cpu"):
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == torch.bfloat16
    assert not torch.is_autocast_enabled("cpu")
    weight = leaf(3)
    optimizer = torch.optim.AdamW([weight], fused=True)
    weight.sum().backward()
    optimizer.step()
    assert optimizer.param_groups[0]["fused"]
    assert torch.Generator().device == torch.device("cpu")


@pytest.mark.parametrize("twin", [copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))])
def test_a_copy_of_a_generator_draws_the_same(twin):
    generator = torch.Generator("lazy").manual_seed(3)
    torch.rand(2, device="lazy", generator=generator)
    other = twin(generator)
    assert other.device == generator.device
    assert torch.equal(*(torch.rand(4, device="lazy", generator=g) for g in (generator, other)))


def test_autocast_covers_torchvision():
    import torchvision

    image = sample(1, 2, 8, 8).bfloat16()

    def detect(device):
        features = image.to(device)
        boxes = torch.tensor([[0, 1.0, 1, 5, 5], [0, 1, 1, 5, 6]]).to(device)
        with torch.autocast("cpu"):
            kept = torchvision.ops.nms(boxes[:, 1:], boxes[:, 4].bfloat16(), 0.5)
            return torchvision.ops.roi_align(features, boxes, 2).cpu(), kept.cpu()

    torch.testing.assert_close(detect("lazy"), detect("cpu"))
