"""Random chains of views and writes, which must leave every alias as eager does."""

import random

import lazuli
import pytest
import torch
from samples import sample


def random_view(rng, x):
    dims = range(x.dim())
    dim = rng.choice(dims) if dims else None
    kind = rng.choice(["slice", "select", "permute", "flatten", "split", "diagonal", "window"])
    if dim is None or x.numel() == 0:
        return x.unsqueeze(0)
    size = x.size(dim)
    if kind == "slice":
        start = rng.randrange(size)
        return x[
            (slice(None),) * dim + (slice(start, rng.randint(start + 1, size), rng.randint(1, 3)),)
        ]
    if kind == "select":
        return x.select(dim, rng.randrange(-size, size))
    if kind == "flatten":
        return x.flatten(dim)
    if kind == "split":
        return x.unflatten(dim, (rng.choice([n for n in range(1, size + 1) if size % n == 0]), -1))
    if kind == "diagonal" and x.dim() > 1:
        return x.diagonal(0, *rng.sample(dims, 2))
    if kind == "window":
        length = rng.randint(1, size)
        return x.unfold(dim, length, length + rng.randint(0, 1))
    return x.permute(rng.sample(dims, x.dim()))


@pytest.mark.parametrize("seed", range(40))
def test_chains_of_views_and_writes(check, seed):
    def program(x):
        rng = random.Random(seed)
        aliases = [x if seed % 2 else x.permute(2, 0, 1) + 1]
        for _ in range(12):
            alias = random_view(rng, rng.choice(aliases))
            aliases.append(alias)
            action = rng.random()
            if action < 0.3:
                alias.mul_(-2).add_(1)
            elif action < 0.4:
                alias.fill_(action)
            elif action < 0.5:
                lazuli.mark_step()
        return [(alias * 1).flatten() for alias in aliases], [
            alias.storage_offset() for alias in aliases
        ]

    check(program, sample(4, 6, 5))


def test_a_regular_window_does_not_gather():
    x = sample(4, 6).to("lazy")
    (x.as_strided((3, 2), (1, 12), 7) + 1).cpu()
    assert "as_strided" not in str(lazuli.last_graph())


def test_reinterpreting_the_dtype(check):
    def program(x):
        doubled = x * 2
        doubled.view(torch.uint8)[0, 3] = 64
        return doubled.view(torch.int32) + 1, doubled

    check(program, sample(3, 4))


def test_resize_and_set(check):
    def program(x):
        grown = (x + 1).resize_(9)
        grown[6:] = 5
        return grown, x.new_empty(0).set_(x).mul_(3)

    check(program, sample(2, 3))


def test_copies_to_and_from_strided_host_tensors(check):
    def program(x):
        host = torch.zeros(6, 4, dtype=torch.float64)
        host[::2].copy_((x + 1).t()[:3])
        x[1:, 2] = torch.arange(3)
        return host, x * 1

    check(program, sample(4, 6))
