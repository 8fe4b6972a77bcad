"""Writes through `expand` are exact, under `torch.compile` and in exports."""

import lazuli
import pytest
import torch
from counters import count

X = torch.tensor([1e9, float("inf"), -3.0])


def through(write):
    def program(x):
        base = x * 2
        write(base)
        return base

    return program


@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.expand(1, 1, -1).neg_(),
        lambda x: x.expand_as(x).contiguous()[:2].fill_(1),
        lambda x: x.broadcast_to(1, 3).__setitem__((0, 0), 1),
        lambda x: torch.nn.functional.relu(x.expand(1, 3), inplace=True),
    ],
)
def test_an_expand_that_repeats_nothing(check, write):
    check(through(write), X)


@pytest.mark.parametrize(
    "write", [lambda x: x.expand(2, 3).fill_(1), lambda x: x.expand(2, 3).unbind()[1].neg_()]
)
def test_an_expand_that_repeats_elements(write, fallbacks):
    program = through(write)
    torch.compiler.reset()
    assert torch.equal(torch.compile(program, backend="lazuli")(X), program(X))
    assert count("aten::expand") == 1
    with pytest.raises(NotImplementedError, match="writes through an expand"):
        lazuli.export(program, (X,))


def test_a_write_to_the_base_or_to_a_copy_needs_no_care(check):
    def program(x):
        base = x * 2
        repeated = base.expand(2, 3)
        base.neg_()
        return repeated + 1, repeated.clone().neg_(), (repeated > 0) & (repeated < 1)

    check(program, X)
