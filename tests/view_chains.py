"""Random chains of views and writes, which must leave every alias as eager does."""

import random

import torch

SHAPE = 4, 6, 5


def random_view(rng, x):
    """The name of a method and its arguments."""
    dims = range(x.dim())
    dim = rng.choice(dims) if dims else None
    kind = rng.choice(["slice", "select", "permute", "flatten", "split", "diagonal", "window"])
    if dim is None or x.numel() == 0:
        return "unsqueeze", 0
    size = x.size(dim)
    if kind == "slice":
        start = rng.randrange(size)
        part = slice(start, rng.randint(start + 1, size), rng.randint(1, 3))
        return "__getitem__", (slice(None),) * dim + (part,)
    if kind == "select":
        return "select", dim, rng.randrange(-size, size)
    if kind == "flatten":
        return "flatten", dim
    if kind == "split":
        return "unflatten", dim, (rng.choice([n for n in range(1, size + 1) if size % n == 0]), -1)
    if kind == "diagonal" and x.dim() > 1:
        return "diagonal", 0, *rng.sample(dims, 2)
    if kind == "window":
        length = rng.randint(1, size)
        return "unfold", dim, length, length + rng.randint(0, 1)
    return "permute", rng.sample(dims, x.dim())


def random_chain(seed, pause=lambda: None):
    """A function from a tensor of `SHAPE` to its aliases, which calls `pause` now and then."""
    rng, steps = random.Random(seed), []

    def chain(x):
        aliases = [x if seed % 2 else x.permute(2, 0, 1) + 1]
        for source, (method, *arguments), action in steps:
            aliases.append(getattr(aliases[source], method)(*arguments))
            if action < 0.3:
                aliases[-1].mul_(-2).add_(1)
            elif action < 0.4:
                aliases[-1].fill_(action)
            elif action < 0.5:
                pause()
        return aliases

    for count in range(1, 13):
        source = rng.randrange(count)
        steps.append((source, random_view(rng, chain(torch.zeros(SHAPE))[source]), rng.random()))
    return chain
