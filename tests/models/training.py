"""Trains copies of a model eagerly, in float64 and on the lazy device, and compares them."""

import copy

import torch
from counters import compiles


def flat(tensors):
    return torch.cat([tensor.detach().cpu().double().flatten() for tensor in tensors])


def assert_as_good_as_eager(model, run):
    """`run(model, move)` returns named lists of tensors, which are held against float64's.

    Each is within 1e-4 in relative L2 norm, or ten times eager's own error if that is more.
    """

    def outcome(device, dtype):
        def move(x):
            return x.to(device, dtype if x.is_floating_point() else None)

        found = run(copy.deepcopy(model).to(device, dtype), move)
        return {name: flat(tensors) for name, tensors in found.items()}

    truth, eager, lazy = (
        outcome("cpu", torch.float64),
        outcome("cpu", torch.float32),
        outcome("lazy", torch.float32),
    )
    for name, expected in truth.items():
        allowed = max(1e-4 * expected.norm(), 10 * (eager[name] - expected).norm())
        assert (lazy[name] - expected).norm() <= allowed, name


def train(step, steps):
    """The loss of each call of `step(index)`. Nothing may compile after the third."""
    losses, seen = [], []
    for index in range(steps):
        losses.append(step(index).item())
        seen.append(compiles())
    assert seen[2] == seen[-1]
    return torch.tensor(losses)
