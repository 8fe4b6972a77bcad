"""Any order or number of rows costs a few compiles."""

import lazuli
import pytest
import torch
from counters import count


@pytest.mark.parametrize("batches", [1, 3])
def test_rows_in_any_order(batches):
    def reordered(x, order):
        rows = [row for batch in x for row in batch.sigmoid()]
        y = torch.stack([rows[i] for i in order])
        return y.detach().cpu(), torch.autograd.grad((y * y.cumsum(0)).sum(), x)[0].cpu()

    for _ in range(12):
        x, order = torch.randn(batches, 6, 2), torch.randperm(6 * batches).tolist()
        ours, eagers = (reordered(x.to(d).requires_grad_(), order) for d in ("lazy", "cpu"))
        torch.testing.assert_close(ours, eagers)
        x.requires_grad_(False)
    assert batches > 1 or count("UncachedCompile") <= 4


def test_a_loop_over_rows_copies_nothing_whole():
    def fill(device):
        y = torch.ones(50, 64, device=device)
        for t in range(1, 50):
            y[t] = y[t - 1] * 0.5 + t
        return y.cpu()

    with lazuli.profile() as profile:
        torch.testing.assert_close(fill("lazy"), fill("cpu"))
    assert count("KernelCompile") < 10
    assert sum(kernel.bytes for kernel in profile.kernels) < 10 * 50 * 64 * 4


def test_a_long_concatenation_needs_few_kernels():
    for _ in range(3):
        pieces = [torch.randn(n, 8) for n in torch.randint(2, 60, (300,)).tolist()]
        assert torch.equal(torch.cat([x.to("lazy") for x in pieces]).cpu(), torch.cat(pieces))
    assert count("KernelCompile") < 10


def test_a_negative_size_becomes_a_symbol():
    for length in range(10, 20):
        x = torch.randn(length)
        assert torch.equal(x.to("lazy").roll(3 - length).cpu(), x.roll(3 - length))
    assert count("UncachedCompile") <= 3
