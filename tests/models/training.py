"""Trains copies of a model eagerly, in float64 and on the lazy device, and compares them."""

import copy

import torch
from counters import compiles
from lazuli._bench import ties


def flat(tensors):
    return torch.cat([tensor.detach().cpu().double().flatten() for tensor in tensors])


def assert_as_good_as_eager(model, run):
    """`run(model, move)` returns named lists of tensors, which are held against float64's.

    Each is within 1e-4 in relative L2 norm, or ten times eager's own error if that is more. Where
    rounding decides a tie in ReLU or max pooling, it is within 1e-4 of float64's with that choice.
    """

    def outcome(own, device, dtype):
        def move(x):
            return x.to(device, dtype if x.is_floating_point() else None)

        found = run(own.to(device, dtype), move)
        return {name: flat(tensors) for name, tensors in found.items()}

    def truth_with_our_ties():
        ours, theirs = copy.deepcopy(model), copy.deepcopy(model)
        inputs = ties.inputs_during(ours, lambda: outcome(ours, "lazy", torch.float32))
        with ties.chosen_as_for(inputs, theirs):
            return outcome(theirs, "cpu", torch.float64)

    truth, eager, lazy = (
        outcome(copy.deepcopy(model), *way)
        for way in (("cpu", torch.float64), ("cpu", torch.float32), ("lazy", torch.float32))
    )
    for name, expected in truth.items():
        allowed = max(1e-4 * expected.norm(), 10 * (eager[name] - expected).norm())
        if not (lazy[name] - expected).norm() <= allowed:
            tied = truth_with_our_ties()[name]
            assert (lazy[name] - tied).norm() <= 1e-4 * tied.norm(), name


def train(step, steps):
    """The loss of each call of `step(index)`. Nothing may compile after the third."""
    losses, seen = [], []
    for index in range(steps):
        losses.append(step(index).item())
        seen.append(compiles())
    assert seen[2] == seen[-1]
    return torch.tensor(losses)
