"""Values that Winograd's method would spoil, in each direction."""

import lazuli
import pytest
import torch
import torch.nn.functional as F
from counters import count


@pytest.fixture(params=[(64, 30, 29), (256, 15, 20)], ids=["many tiles", "few tiles"])
def operands(request):
    channels, *image = request.param
    shapes = (2, channels, *image), (channels, channels, 3, 3), (2, channels, *image)
    x, weight, grad = map(torch.randn, shapes)
    return x, weight * 8 / channels**0.5, grad


def convolve(x, weight, grad):
    x, weight = x.detach().requires_grad_(), weight.detach().requires_grad_()
    result = F.conv2d(x, weight, padding=1)
    return result * 2 + 1, *torch.autograd.grad(result, (x, weight), grad)


def both_ways(*tensors):
    found = convolve(*(x.to("lazy") for x in tensors))
    lazuli.mark_step()
    return [x.cpu() for x in found], [x.float() for x in convolve(*(x.double() for x in tensors))]


def test_ordinary_values_keep_the_method(operands):
    x, weight, grad = operands
    torch.testing.assert_close(*both_ways(x.relu(), weight, grad), atol=1e-3, rtol=1e-4)
    assert not count("WinogradDeclined")


def test_counts_are_exact(operands):
    found, expected = both_ways(*((x > 0).float() for x in operands))
    assert all(map(torch.equal, found, expected))
    assert count("WinogradDeclined") == 3


def test_a_blank_window_gives_exactly_the_bias(operands):
    x, weight, _ = operands
    x[..., 5:14, 6:19] = 0
    bias = torch.randn(len(weight))
    found = F.conv2d(x.to("lazy"), weight.to("lazy"), bias.to("lazy"), padding=1).cpu()
    assert torch.equal(found[..., 6:13, 7:18], bias[:, None, None].expand(2, -1, 7, 11))
    torch.testing.assert_close(found, F.conv2d(x, weight, bias, padding=1), atol=1e-3, rtol=1e-4)
    assert not count("WinogradDeclined")


@pytest.mark.parametrize("operand", range(3))
@pytest.mark.parametrize("place", [(0, 0), (2, 1), (-1, -1)])
def test_an_outlier_stays_in_its_window(operands, operand, place):
    tensors = operands
    tensors[operand][1, 5, *place] = -1e9
    torch.testing.assert_close(*both_ways(*tensors), atol=1e-3, rtol=1e-4)


def test_a_masked_filter_sees_nothing_through_its_mask(operands):
    x, weight, _ = operands
    weight[..., 2, :] = 0
    changed = x.clone()
    changed[..., 14:, :] *= 3
    first, second = (F.conv2d(t.to("lazy"), weight.to("lazy"), padding=1) for t in (x, changed))
    assert torch.equal(first.cpu()[..., :14, :], second.cpu()[..., :14, :])


@pytest.mark.parametrize("spoil", [torch.round, lambda x: x * torch.arange(9).view(3, 3)])
def test_a_filter_that_changes_is_judged_in_each_run(spoil):
    x, weight = torch.randn(4, 256, 7, 7), spoil(torch.randn(256, 256, 3, 3))
    with lazuli.profile() as profile:
        found = F.conv2d(x.to("lazy"), weight.to("lazy").flip(0), padding=1).relu()
    expected = F.conv2d(x, weight.flip(0), padding=1).relu()
    torch.testing.assert_close(found.cpu(), expected, atol=1e-2, rtol=1e-4)
    assert "Winograd" in str(profile) and count("WinogradDeclined") == 1
