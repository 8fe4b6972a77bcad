import copy

import lazuli
import pytest
import torch
import torch.nn.functional as F
from export_models import MODELS, logits_of
from torch.utils.checkpoint import checkpoint


def outputs_and_gradients(model, inputs, forward, autocast):
    with torch.autocast("cpu", enabled=autocast):
        logits = logits_of(forward, inputs)
    logits.float().square().sum().backward()
    gradients = [weight.grad.cpu().flatten() for weight in model.parameters()]
    return logits.detach().cpu(), torch.cat(gradients)


@pytest.mark.parametrize("name", ["bert", "resnet18"])
@pytest.mark.parametrize("autocast", [False, True], ids=["converted", "autocast"])
@pytest.mark.parametrize("way", ["lazy", "compile"])
def test_a_model_is_as_near_to_float32_as_in_eager(name, autocast, way):
    model, inputs = MODELS[name]()
    exact = copy.deepcopy(model)
    truth = outputs_and_gradients(exact, inputs, exact, False)
    if not autocast:
        model = model.bfloat16()
        inputs = [x.bfloat16() if x.is_floating_point() else x for x in inputs]
    ours = copy.deepcopy(model)
    if way == "lazy":
        found = outputs_and_gradients(
            ours.to("lazy"), [x.to("lazy") for x in inputs], ours, autocast
        )
    else:
        found = outputs_and_gradients(ours, inputs, torch.compile(ours, backend="lazuli"), autocast)
    eager = outputs_and_gradients(model, inputs, model, autocast)
    for got, want, true in zip(found, eager, truth, strict=True):
        assert got.dtype == want.dtype
        assert (got - true).norm() <= 3 * (want - true).norm()


PROGRAMS = {
    "narrowed": lambda x: F.conv1d(x, x, padding="same") + x @ x,
    "widened": lambda x: F.mse_loss(x @ x, x @ x + 1),
    "promoted": lambda x: torch.cat([x @ x, x]),
    "kept": lambda x: torch.stack([x @ x, (x @ x).softmax(0)]),
    "float64": lambda x: x.double() @ x.double(),
    "recomputed": lambda x: torch.autograd.grad(
        checkpoint(lambda y: (y @ y).sin(), x * 1, use_reentrant=False).sum(), x
    )[0],
}


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("device_type", ["cpu", "lazy"])
def test_autocast_casts_as_on_the_cpu(name, device_type):
    x = torch.randint(-2, 3, (3, 3, 3)).float()
    with torch.autocast("cpu"):
        expected = PROGRAMS[name](x.clone().requires_grad_())
    with torch.autocast(device_type):
        found = PROGRAMS[name](x.to("lazy").requires_grad_())
    lazuli.mark_step()
    torch.testing.assert_close(found.cpu(), expected)


def test_autocast_ends_with_its_block():
    x = torch.ones(2, 2, device="lazy")
    with torch.inference_mode(), torch.autocast("cpu", torch.float16):
        with torch.autocast("lazy", enabled=False):
            assert (x @ x).dtype == torch.float32
        assert (x @ x).dtype == torch.float16
    assert (x @ x).dtype == torch.float32
