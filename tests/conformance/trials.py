"""One sample of an entry: how to run it, and whether an outcome is eager's."""

import functools
from unittest import mock

import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_unflatten

from conformance.entries import REFERENCES, UNSPECIFIED_TIES, tolerance_of

# How many times eager's own error, against float64, a result may have.
ROUNDING_ALLOWANCE = 4


def copy_to(device, x):
    """With all of its storage, so that it has the same strides and offset."""
    if x.layout != torch.strided:
        return x.detach().clone().requires_grad_(x.requires_grad)
    whole = x.new_empty(0).set_(x.untyped_storage()).to(device, copy=True)
    view = whole.as_strided(x.shape, x.stride(), x.storage_offset())
    view = view.conj() if x.is_conj() else view
    return view.detach().requires_grad_(x.requires_grad)


def on_host(tree):
    return tree_map(lambda x: x.detach().cpu().to_dense() if torch.is_tensor(x) else x, tree)


def is_inexact(dtype):
    return isinstance(dtype, torch.dtype) and (dtype.is_floating_point or dtype.is_complex)


def widened(x):
    if torch.is_tensor(x):
        return x.detach().to(widened(x.dtype)).requires_grad_(x.requires_grad)
    return torch.promote_types(x, torch.float64) if is_inexact(x) else x


class Trial:
    def __init__(self, op, sample, with_gradients=False):
        self.op, self.sample, self.with_gradients = op, sample, with_gradients
        self.leaves, self.structure = tree_flatten(
            (sample.input, sample.args, sample.kwargs), lambda x: isinstance(x, torch.Size)
        )
        self.tensors = [x for x in self.leaves if torch.is_tensor(x)]

    def __str__(self):
        return self.sample.summary()[:400]

    def inputs(self, device="cpu"):
        return [copy_to(device, x) for x in self.tensors]

    def call(self, tensors, convert=lambda x: x):
        given = iter(tensors)
        leaves = [next(given) if torch.is_tensor(x) else convert(x) for x in self.leaves]
        first, args, kwargs = tree_unflatten(leaves, self.structure)
        return self.op.op(first, *args, **kwargs)

    def outcome(self, tensors, convert=lambda x: x):
        """The results, the inputs, which results alias those, and the gradients."""
        result = self.call(tensors, convert)
        found = {"results": tree_leaves(result), "inputs": tensors}
        found["aliases"] = [
            torch._C._is_alias_of(y, x)
            for y in found["results"]
            for x in tensors
            if torch.is_tensor(y) and y.layout == x.layout == torch.strided and y.numel()
        ]
        if self.with_gradients:
            found["gradients"] = gradients(self.sample.output_process_fn_grad(result), tensors)
        return on_host(found)

    def run_eagerly(self):
        state = torch.get_rng_state()
        with mock.patch.object(self.op, "op", REFERENCES.get(self.op.name, self.op.op)):
            self.expected = self.outcome(self.inputs())
        self.is_random = self.op.has_nondeterministic_output or not torch.equal(
            state, torch.get_rng_state()
        )

    @functools.cached_property
    def exact(self):
        return self.outcome([widened(x) for x in self.inputs()], widened)

    def require_right(self, found):
        for part, values in found.items():
            wanted = self.expected[part]
            assert len(values) == len(wanted), f"{part}: {len(values)}, not {len(wanted)}"
            for i, (got, want) in enumerate(zip(values, wanted, strict=True)):
                if not torch.is_tensor(want):
                    assert got == want or (got != got and want != want), (
                        f"{part}: {got}, not {want}"
                    )
                    continue
                assert torch.is_tensor(got), f"{part} {i} is missing"
                assert (got.shape, got.dtype) == (want.shape, want.dtype), (
                    f"{part} {i}: {got.dtype} {got.shape}, not {want.dtype} {want.shape}"
                )
                if not self.is_random and not self.names_other_ties(found):
                    self.require_close(got, want, part, i)

    def names_other_ties(self, found):
        """Whether the positions differ from eager's, but hold the same values."""
        if self.op.name not in UNSPECIFIED_TIES or self.sample.kwargs.get("stable"):
            return False
        x, results = self.tensors[0].detach(), (found["results"], self.expected["results"])
        if torch.equal(results[0][-1], results[1][-1]):
            return False
        args = self.sample.args[UNSPECIFIED_TIES[self.op.name] :]
        dim = args[0] if args else self.sample.kwargs.get("dim", -1)
        ours, eagers = (
            [*values, x.gather(dim, places if places.dim() == x.dim() else places.unsqueeze(dim))]
            for *values, places in results
        )
        return all(map(torch.equal, ours, eagers))

    def require_close(self, got, want, part, i):
        # A result is no more precise than the least precise input.
        dtypes = [x.dtype for x in (want, *self.tensors) if is_inexact(x.dtype)]
        is_rounded = is_inexact(want.dtype)
        dtype = max(dtypes, key=lambda dtype: torch.finfo(dtype).eps) if is_rounded else want.dtype
        limits = tolerance_of(self.op, dtype) if is_rounded else {}
        try:
            torch.testing.assert_close(got, want, equal_nan=True, **limits)
        except AssertionError as difference:
            if not is_rounded or not self.is_rounding(got, want, part, i, limits):
                raise AssertionError(f"{part} {i}: {' '.join(str(difference).split())}") from None

    def is_rounding(self, got, want, part, i, limits):
        try:
            exact = widened(self.exact[part][i])
        except RuntimeError:
            return False
        own = (widened(want) - exact).abs().nan_to_num(0, 0).max().item()
        atol = limits["atol"] + ROUNDING_ALLOWANCE * own
        is_near = torch.isclose(widened(got), exact, limits["rtol"], atol) | (
            got == exact.to(got.dtype)
        )
        is_same = torch.isclose(got, want, **limits, equal_nan=True)
        return bool((is_same | (is_near & ~want.isnan())).all())


def gradients(result, tensors):
    outputs = [y for y in tree_leaves(result) if torch.is_tensor(y) and y.requires_grad]
    inputs = [x for x in tensors if x.requires_grad]
    if not outputs or not inputs:
        return []
    generator = torch.Generator().manual_seed(0)

    def seed_for(y):
        drawn = torch.randint(-8, 9, (1 + y.is_complex(), *y.shape), generator=generator) / 4
        return (torch.complex(*drawn) if y.is_complex() else drawn[0]).to(y.device, y.dtype)

    seeds = list(map(seed_for, outputs))
    return list(torch.autograd.grad(outputs, inputs, seeds, allow_unused=True))
