import copy
import itertools
import os
import signal
import time

import lazuli
import pytest
import torch
import torch.distributed as dist
from counters import compiles, count
from export_models import bert, tokens
from lazuli._lazy import distributed
from processes import TIMEOUT, exit_codes
from torch import nn
from torch.nn.parallel import DistributedDataParallel


def train(model, forward, batches, device="cpu", average=lambda model: None):
    optimizer, seen = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9), []
    for batch in batches:
        ids, mask, labels = (x.to(device) for x in batch)
        optimizer.zero_grad()
        forward(ids, attention_mask=mask, labels=labels).loss.backward()
        average(model)
        optimizer.step()
        seen.append(compiles())
    assert seen[2] == seen[-1]
    return {name: weight.cpu() for name, weight in model.state_dict().items()}


def train_bert_each_way(rank):
    start = bert()[0].train()
    joined = [(*tokens(4, 12), torch.randint(2, (4,))) for _ in range(6)]
    own = [[x[rank::2].clone() for x in batch] for batch in joined]
    for _, mask, _ in own + joined:
        mask[:, -1] = 0  # with no padding in one batch, BERT would trace another graph
    model = copy.deepcopy(start)
    expected = train(model, model, joined)

    distributed._BUCKET_BYTES = dist._DEFAULT_FIRST_BUCKET_BYTES = 100_000
    distributed._LARGE_BYTES = 10_000
    model = copy.deepcopy(start).to("lazy")
    torch.testing.assert_close(train(model, model, own, "lazy", lazuli.average_gradients), expected)

    model = copy.deepcopy(start).to("lazy")
    torch.testing.assert_close(train(model, DistributedDataParallel(model), own, "lazy"), expected)

    model = copy.deepcopy(start)
    compiled = torch.compile(DistributedDataParallel(model, bucket_cap_mb=0.1), backend="lazuli")
    torch._lazy.metrics.reset()
    torch.testing.assert_close(train(model, compiled, own), expected)
    assert compiles()
    dist.barrier()


def test_two_processes_give_the_weights_of_one_on_the_joined_batch(tmp_path):
    assert exit_codes(train_bert_each_way, tmp_path) == [0, 0]


def average_strided_gradients(rank):
    values = torch.arange(24.0).view(2, 3, 2, 2)
    layouts = values.contiguous(memory_format=torch.channels_last), values.mT, values
    for device, distributed._LARGE_BYTES in itertools.product(("cpu", "lazy"), (1, 1000)):
        weights = [nn.Parameter(x.to(device, copy=True)) for x in layouts]
        sum(w.square().sum() * (rank + 1) for w in weights[rank:]).backward()
        lazuli.average_gradients(weights)
        for weight, x, factor in zip(weights, layouts, (1, 3, 3), strict=True):
            assert weight.grad.stride() == x.stride()
            assert torch.equal(weight.grad.cpu(), x * factor)


def test_averaged_gradients_have_their_weights_strides(tmp_path):
    assert exit_codes(average_strided_gradients, tmp_path) == [0, 0]


def average_in_place(rank):
    weights = [nn.Parameter(torch.ones(600, 600, device="lazy")) for _ in range(4)]
    first, second, *twins = weights
    (first @ second).sum().mul(rank + 1).backward()
    earlier = first.grad.clone()
    twins[0].grad = twins[1].grad = torch.full_like(first, rank)
    lazuli.average_gradients(weights)
    assert count("RunInBackground") == 1
    assert [set(w.grad.flatten().tolist()) for w in weights] == [{900}, {900}, {0.5}, {0.5}]
    assert earlier.unique().item() == 600 * (rank + 1)

    total = first.detach() * (rank + 1)
    lazuli.mark_step()
    before, copy = total + 0.5, total.clone()
    dist.all_reduce(total)
    dist.all_reduce(before)
    assert [x.unique().item() for x in (total, before, copy)] == [3, 4, rank + 1]


def test_reducing_in_place_changes_no_other_tensor(tmp_path):
    assert exit_codes(average_in_place, tmp_path) == [0, 0]


def fail_alone_and_try_again(rank):
    table = nn.Embedding(3, 2).to("lazy")
    if rank:
        table(torch.tensor([7]).to("lazy")).sum().backward()
        with pytest.raises(IndexError):
            lazuli.average_gradients(table)
        table.zero_grad()
    table(torch.tensor([rank]).to("lazy")).sum().backward()
    lazuli.average_gradients(table)
    assert table.weight.grad[:, 0].tolist() == [0.5, 0.5, 0]


def test_a_process_whose_step_fails_stays_in_step_with_the_others(tmp_path):
    assert exit_codes(fail_alone_and_try_again, tmp_path) == [0, 0]


def miss_gradients_and_then_a_process(rank):
    both, one, none = weights = [nn.Parameter(torch.ones(2, device="lazy")) for _ in range(3)]
    (both * 2 + one * 6 if rank else both * 4).sum().backward()
    lazuli.average_gradients(weights)
    assert (both.grad.tolist(), one.grad.tolist(), none.grad) == ([3, 3], [3, 3], None)

    layer = DistributedDataParallel(nn.Linear(2, 2))
    dist.barrier()
    if rank:
        time.sleep(1)
        os.kill(os.getpid(), signal.SIGKILL)
    for step in (
        lambda: dist.all_reduce(both.grad),
        lambda: lazuli.average_gradients(weights),
        lambda: torch.compile(layer, backend="lazuli")(torch.ones(2)).sum().backward(),
    ):
        begin = time.monotonic()
        with pytest.raises(RuntimeError, match=r"gloo|Connection"):
            step()
        assert time.monotonic() - begin < TIMEOUT
    assert both.grad.tolist() == [3, 3]


def test_missing_gradients_and_a_killed_process(tmp_path):
    assert exit_codes(miss_gradients_and_then_a_process, tmp_path) == [0, -signal.SIGKILL]
