"""Sparse gradients stay on the device."""

import copy

import pytest
import torch
from torch import nn

TABLES = {
    "embedding": lambda: nn.Embedding(30, 4, padding_idx=3, sparse=True),
    "sum": lambda: nn.EmbeddingBag(30, 4, mode="sum", sparse=True),
    "mean": lambda: nn.EmbeddingBag(30, 4, padding_idx=3, sparse=True),
}
OPTIMIZERS = {
    "SparseAdam": lambda weights: torch.optim.SparseAdam(weights, 0.1),
    "SGD": lambda weights: torch.optim.SGD(weights, 0.1, momentum=0.9),
    "Adagrad": lambda weights: torch.optim.Adagrad(weights, 0.1),
}


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_training(kind, optimizer):
    start, batches, found = TABLES[kind](), torch.randint(8, (3, 2, 2, 5)), []
    for device in "cpu", "lazy":
        table = copy.deepcopy(start).to(device)
        stepper = OPTIMIZERS[optimizer](table.parameters())
        for halves in batches:
            stepper.zero_grad()
            for ids in halves:
                table(ids.to(device)).square().sum().backward()
            stepper.step()
        gradient = table.weight.grad
        assert gradient.is_sparse and gradient.device.type == device
        found.append([table.weight.cpu(), gradient.to_dense().cpu(), gradient.cpu().to_dense()])
    torch.testing.assert_close(*found)


def test_any_other_op_falls_back(fallbacks):
    table = nn.Embedding(5, 2, sparse=True).to("lazy")
    table(torch.tensor([1, 1, 4]).to("lazy")).sum().backward()
    with pytest.warns(UserWarning, match="sparse"):
        assert table.weight.grad.coalesce().sqrt_().to_dense()[:, 0].square().sum().item() == (
            pytest.approx(3)
        )
    assert "sparse_coo" in repr(table.weight.grad)
