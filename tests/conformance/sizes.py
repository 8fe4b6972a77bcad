"""One sample at ten sizes."""

import torch
from torch.testing._internal.opinfo.core import SampleInput
from torch.utils._pytree import tree_leaves, tree_map

from conformance.trials import Trial

COUNT = 10


# Other ops get no two equal elements, since they may break ties as they like.
NEED_ORDER = {"bucketize", "searchsorted"}


def _resized(trial, old, new, with_numbers):
    """Each dimension of the size `old` gets the size `new`, by repeating its slices."""
    sample = trial.sample

    def resize(x):
        if not torch.is_tensor(x):
            return new if with_numbers and type(x) is int and x == old else x
        y = x.detach()
        for dim, size in enumerate(x.shape):
            y = y.index_select(dim, torch.arange(new) * old // new) if size == old else y
        if y.shape != x.shape and y.is_floating_point() and trial.op.name not in NEED_ORDER:
            y = y * (1 - torch.rand(y.shape, dtype=y.dtype) / 100)
        return y.requires_grad_(x.requires_grad)

    first, args, kwargs = tree_map(resize, (sample.input, sample.args, sample.kwargs))
    return SampleInput(first, args=args, kwargs=kwargs)


def _at_each_size(trial, old, with_numbers):
    trials = []
    for new in range(old + 20, old + 20 + COUNT):
        sample = _resized(trial, old, new, with_numbers)
        trials.append(Trial(trial.op, sample, trial.with_gradients))
        trials[-1].run_eagerly()
    return trials


def growing_trials(trials):
    """For the first sample that eager takes at all ten sizes. The last dimension comes first."""
    for trial in trials:
        tensors = [x for x in tree_leaves(trial.sample.input) if torch.is_tensor(x)]
        if not tensors or any(x.layout != torch.strided or not x.numel() for x in trial.tensors):
            continue
        for old in dict.fromkeys(reversed(tensors[0].shape)):
            if old < 2 or any(x.shape.count(old) > 3 for x in trial.tensors):
                continue
            for with_numbers in False, True:
                try:
                    grown = _at_each_size(trial, old, with_numbers)
                except Exception:
                    continue
                # `unbind` gives more tensors, and so is another program.
                if len({len(each.expected["results"]) for each in grown}) == 1:
                    return grown
    return []
