import lazuli
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from processes import exit_codes


def exchange(rank, x, y):
    for work in [dist.isend(x, 1 - rank), dist.irecv(y, 1 - rank)]:
        work.wait()


def exchange_in_a_batch(rank, x, y):
    pair = [dist.P2POp(dist.isend, x, 1 - rank), dist.P2POp(dist.irecv, y, 1 - rank)]
    for work in dist.batch_isend_irecv(pair):
        work.wait()


def in_the_background(rank, x, y):
    dist.all_reduce(x, async_op=True).wait()
    y.copy_(dist.all_reduce(x, async_op=True).get_future().wait()[0])


# Each takes the rank and two tensors of shape [2, 4].
CALLS = {
    "all_reduce": lambda rank, x, y: dist.all_reduce(x),
    "all_reduce of a view": lambda rank, x, y: dist.all_reduce(x[1], dist.ReduceOp.MAX),
    "all_reduce of a weight": lambda rank, x, y: dist.all_reduce(x.requires_grad_()),
    "broadcast": lambda rank, x, y: dist.broadcast(x, 1),
    "reduce": lambda rank, x, y: [dist.reduce(x, 0), x.mul_(1 - rank)],
    "all_gather": lambda rank, x, y: dist.all_gather(list(y), x[0]),
    "all_gather_into_tensor": lambda rank, x, y: dist.all_gather_into_tensor(y, x[:1]),
    "gather": lambda rank, x, y: dist.gather(x[0], list(y) if rank else None, 1),
    "scatter": lambda rank, x, y: dist.scatter(y[0], list(x) if rank else None, 1),
    "reduce_scatter": lambda rank, x, y: dist.reduce_scatter(y[0], list(x)),
    "reduce_scatter_tensor": lambda rank, x, y: dist.reduce_scatter_tensor(y[:1], x),
    "all_to_all_single": lambda rank, x, y: dist.all_to_all_single(y, x),
    "send": lambda rank, x, y: dist.recv(y, 0) if rank else dist.send(x, 1),
    "isend": exchange,
    "batch_isend_irecv": exchange_in_a_batch,
    "async_op": in_the_background,
    "functional": lambda rank, x, y: y.copy_(functional.all_reduce(x, "sum", dist.group.WORLD)),
}


def hold_against_the_cpu(rank):
    lazuli.mark_step()
    for name, call in CALLS.items():
        outcomes = []
        for device in "lazy", "cpu":
            x = torch.arange(8.0, device=device).view(2, 4) * (rank + 2)
            y = torch.zeros(2, 4, device=device)
            call(rank, x, y)
            outcomes.append([x.tolist(), (y + 1).tolist()])
        assert outcomes[0] == outcomes[1], name
    dist.barrier()


def test_each_collective_does_what_it_does_on_the_cpu(tmp_path):
    assert exit_codes(hold_against_the_cpu, tmp_path) == [0, 0]
