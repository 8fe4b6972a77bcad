"""A bad step raises an error that names the op, changes no weight, and lets the next step work."""

import copy

import lazuli
import pytest
import torch
import torch.nn.functional as F
from torch import nn


def ones(*shape, **options):
    return torch.ones(*shape, device="lazy", **options)


def ids(*values):
    return torch.tensor(values, device="lazy")


MISTAKES = [
    ("aten::add", RuntimeError, lambda: ones(3) + ones(4)),
    ("aten::mm", RuntimeError, lambda: ones(2, 3) @ ones(4, 5)),
    ("aten::mm", RuntimeError, lambda: ones(2, 2) @ ones(2, 2, dtype=torch.float64)),
    ("aten::addmm", RuntimeError, lambda: F.linear(ones(2, 3), ones(4, 5), ones(4))),
    ("aten::convolution", RuntimeError, lambda: F.conv2d(ones(1, 3, 8, 8), ones(4, 2, 3, 3))),
    ("aten::cat", RuntimeError, lambda: torch.cat([ones(2, 3), ones(2, 4)])),
    ("aten::add_", RuntimeError, lambda: ones(3).add_(ones(2, 3))),
    ("aten::add_", RuntimeError, lambda: ones(1).expand(3).add_(1)),
    ("aten::mul_", RuntimeError, lambda: ids(1).mul_(0.5)),
    ("aten::sum", IndexError, lambda: ones(3).sum(2)),
    ("aten::add.*same device", RuntimeError, lambda: ones(3) + torch.ones(3)),
    ("aten::embedding: index 7 .* size 4", IndexError, lambda: F.embedding(ids(1, 7), ones(4, 2))),
    ("aten::embedding: index -1", IndexError, lambda: F.embedding(ids(-1), ones(4, 2))),
    ("aten::index.*index -5", IndexError, lambda: ones(4)[ids(-5)]),
    ("aten::gather.*index 9", IndexError, lambda: ones(4).gather(0, ids(9))),
    ("aten::nll_loss_forward: target 3", IndexError, lambda: F.cross_entropy(ones(1, 3), ids(3))),
    ("aten::floor_divide: ZeroDivision", RuntimeError, lambda: ids(1, 2) // ids(1, 0)),
    ("no device lazy:1", RuntimeError, lambda: torch.ones(2).to("lazy:1")),
    ("out of memory", RuntimeError, lambda: ones(1 << 50)),
]


@pytest.mark.parametrize(("message", "kind", "mistake"), MISTAKES, ids=[m[0] for m in MISTAKES])
def test_a_mistake_names_its_op(message, kind, mistake):
    with pytest.raises(kind, match=message):
        _alive = mistake()
        lazuli.mark_step()
    assert (ones(3) * 2).sum().item() == 6


def test_only_what_depends_on_the_failure_is_lost():
    unrelated, updated = ones(2) * 3, ones(1, 2)
    bad = F.embedding(ids(9), ones(4, 2))
    updated.add_(bad)
    with pytest.raises(IndexError, match=r"test_errors.py:\d+: aten::embedding"):
        lazuli.mark_step()
    assert unrelated.tolist() == [3, 3]
    assert updated.tolist() == [[1, 1]]
    with pytest.raises(RuntimeError, match=r"has no value.*aten::embedding"):
        bad + 1
    assert bad.zero_().tolist() == [[0, 0]]


OPTIMIZERS = {
    "adamw": lambda weights: torch.optim.AdamW(weights, lr=0.1, weight_decay=0.5),
    "sgd": lambda weights: torch.optim.SGD(weights, lr=0.1, momentum=0.9, weight_decay=0.1),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize("bad_batch", [(9, 0), (1, 9)], ids=["token", "label"])
@pytest.mark.parametrize("position", [0, 2])
def test_training_goes_on_after_a_bad_batch(name, bad_batch, position):
    batches = [(1, 0), (2, 1), (3, 2), (0, 1)]
    batches.insert(position, bad_batch)
    reference = nn.Sequential(nn.Embedding(4, 8), nn.Linear(8, 3))
    model = copy.deepcopy(reference).to("lazy")
    for net, device in (reference, "cpu"), (model, "lazy"):
        optimizer, failed = OPTIMIZERS[name](net.parameters()), []
        for batch in batches:
            token, label = (torch.tensor([value], device=device) for value in batch)
            try:
                optimizer.zero_grad()
                F.cross_entropy(net(token), label).backward()
                optimizer.step()
            except IndexError:
                failed.append(batch)
        assert failed == [bad_batch]
    torch.testing.assert_close(model.cpu().state_dict(), reference.state_dict())
