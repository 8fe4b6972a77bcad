"""Other forms of a sample's call: with `out=` or `dtype=`, in place, and with mixed dtypes."""

import copy

import torch
from torch.testing._internal.opinfo.core import SampleInput
from torch.utils._pytree import tree_flatten, tree_map_only, tree_unflatten

from conformance.trials import Trial

OUTS = [
    lambda y: torch.zeros(y.shape, dtype=y.dtype),
    lambda y: torch.zeros(0, dtype=y.dtype),
    lambda y: torch.zeros(y.numel() + 1, dtype=y.dtype),
    lambda y: torch.zeros(*y.shape, 2, dtype=y.dtype)[..., 0],
    lambda y: torch.zeros(y.shape, dtype=torch.float64 if y.is_floating_point() else y.dtype),
]
OTHER_DTYPES = torch.float64, torch.float16, torch.int64


def _with_keywords(sample, **keywords):
    return SampleInput(sample.input, args=sample.args, kwargs=sample.kwargs | keywords)


def _with_outs(op, sample):
    results = op.op(sample.input, *sample.args, **sample.kwargs)
    results = tuple(results) if isinstance(results, tuple) else results
    for make in OUTS:
        yield _with_keywords(sample, out=tree_map_only(torch.Tensor, make, results))


def _mixed(sample):
    """Its first float, or its second, in another dtype."""
    leaves, structure = tree_flatten((sample.input, sample.args, sample.kwargs))
    floats = [i for i, x in enumerate(leaves) if torch.is_tensor(x) and x.is_floating_point()]
    for place in floats[:2] if len(floats) > 1 else ():
        for dtype in OTHER_DTYPES:
            changed = [x.to(dtype) if i == place else x for i, x in enumerate(leaves)]
            first, args, kwargs = tree_unflatten(changed, structure)
            yield SampleInput(first, args=args, kwargs=kwargs)


def other_forms(trial):
    """Eager may refuse any of them."""
    op, sample = trial.op, trial.sample
    samples = [*_mixed(sample), *(_with_keywords(sample, dtype=dtype) for dtype in OTHER_DTYPES)]
    if op.supports_out and "out" not in sample.kwargs:
        samples += _with_outs(op, sample)
    yield from (Trial(op, each) for each in samples)
    if op.inplace_variant and not sample.broadcasts_input:
        in_place = copy.copy(op)
        in_place.op = op.inplace_variant
        yield Trial(in_place, sample)
