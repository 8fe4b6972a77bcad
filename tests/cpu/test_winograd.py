"""Values that Winograd's method would spoil, in each direction."""

import lazuli
import pytest
import torch
import torch.nn.functional as F
from counters import count


def operands():
    return torch.randn(2, 64, 30, 29), torch.randn(64, 64, 3, 3), torch.randn(2, 64, 30, 29)


def convolve(x, weight, grad):
    x, weight = x.detach().requires_grad_(), weight.detach().requires_grad_()
    result = F.conv2d(x, weight, padding=1)
    return result * 2 + 1, *torch.autograd.grad(result, (x, weight), grad)


def both_ways(*tensors):
    found = convolve(*(x.to("lazy") for x in tensors))
    lazuli.mark_step()
    return [x.cpu() for x in found], [x.float() for x in convolve(*(x.double() for x in tensors))]


def test_ordinary_values_keep_the_method():
    x, weight, grad = operands()
    torch.testing.assert_close(*both_ways(x.relu(), weight, grad), atol=1e-3, rtol=1e-4)
    assert not count("WinogradDeclined")


def test_counts_are_exact():
    found, expected = both_ways(*((x > 0).float() for x in operands()))
    assert all(map(torch.equal, found, expected))
    assert count("WinogradDeclined") == 3


def test_a_blank_window_gives_exactly_the_bias():
    x, weight, _ = operands()
    x[..., 5:14, 6:19] = 0
    bias = torch.randn(64)
    found = F.conv2d(x.to("lazy"), weight.to("lazy"), bias.to("lazy"), padding=1).cpu()
    assert torch.equal(found[..., 6:13, 7:18], bias[:, None, None].expand(2, 64, 7, 11))
    torch.testing.assert_close(found, F.conv2d(x, weight, bias, padding=1), atol=1e-3, rtol=1e-4)
    assert not count("WinogradDeclined")


@pytest.mark.parametrize("operand", range(3))
@pytest.mark.parametrize("place", [(0, 0), (2, 1), (-1, -1)])
def test_an_outlier_stays_in_its_window(operand, place):
    tensors = operands()
    tensors[operand][1, 5, *place] = -1e9
    torch.testing.assert_close(*both_ways(*tensors), atol=1e-3, rtol=1e-4)


def test_a_masked_filter_sees_nothing_through_its_mask():
    x, weight, _ = operands()
    weight[..., 2, :] = 0
    changed = x.clone()
    changed[..., 14:, :] *= 3
    first, second = (F.conv2d(t.to("lazy"), weight.to("lazy"), padding=1) for t in (x, changed))
    assert torch.equal(first.cpu()[..., :14, :], second.cpu()[..., :14, :])
