"""The ways of running a program through Lazuli. An entry here puts every op test through it."""

import torch
from counters import count
from lazuli import _C
from torch.utils._pytree import tree_leaves, tree_map_only


def run_eagerly(program, inputs):
    return program(*inputs), inputs


def run_lazily(program, inputs):
    moved = [x.detach().to("lazy").requires_grad_(x.requires_grad) for x in inputs]
    outcome = program(*moved), moved
    # A copy has the same strides, unless the tensor has gaps or overlaps.
    return tree_map_only(torch.Tensor, lambda x: x.detach().cpu(), outcome)


def run_lazily_with_the_plain_plan(program, inputs):
    _C.set_optimizing(False)
    try:
        return run_lazily(program, inputs)
    finally:
        _C.set_optimizing(True)


FRONT_ENDS = {"lazy": run_lazily, "lazy-plain": run_lazily_with_the_plain_plan}


def layout(tensor):
    tensor = tensor.clone()
    return [step for size, step in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]


def check_against_eager(run, program, inputs, **tolerances):
    """Compares the results, their strides, and the inputs, which the program may have changed."""

    def copies():
        return [x.detach().clone().requires_grad_(x.requires_grad) for x in inputs]

    expected = run_eagerly(program, copies())
    actual = run(program, copies())
    torch.testing.assert_close(actual, expected, equal_nan=True, **tolerances)
    for got, want in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        if isinstance(want, torch.Tensor) and want.numel():
            assert layout(got) == layout(want)
    ran = count("UncachedCompile") + count("CachedCompile")
    assert ran or any(torch.is_tensor(x) and not x.numel() for x in tree_leaves(expected))
