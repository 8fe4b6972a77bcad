"""`torch.cond` on the lazy device."""

import pytest
import torch
from torch import nn

pytestmark = pytest.mark.skipif(
    not hasattr(torch._higher_order_ops.utils, "_hop_compile_and_call"),
    reason="this PyTorch gives lazy tensors to Dynamo",
)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_other_branch_gets_zeros_as_in_eager(sign):
    first, second, found = nn.Linear(4, 4), nn.Linear(4, 4), []

    def inner(x):
        return torch.cond(x[0] > 9, lambda x: x.cos(), lambda x: second(x).tanh(), (x,))

    for device in "cpu", "lazy":
        layers = nn.ModuleList([first, second]).to(device)
        layers.zero_grad()
        x = torch.full((4,), sign * 0.5, device=device)
        y = torch.cond(x.sum() > 0, lambda x: first(x).relu(), inner, (x,))
        y.sum().backward()
        found.append(
            [y.cpu(), *(weight.grad.to("cpu", copy=True) for weight in layers.parameters())]
        )
    torch.testing.assert_close(*found)


def test_a_bad_index_in_the_other_branch_does_not_raise():
    x, row = torch.ones(3, device="lazy", requires_grad=True), torch.tensor([7]).to("lazy")
    assert torch.cond(row[0] < 3, lambda x: x[row], lambda x: x[:1] * 2, (x,)).tolist() == [2]
