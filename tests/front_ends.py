"""The ways of running a program through Lazuli. An entry here puts every op test through it.

Each yields one or more outcomes: the results, and the inputs, which the program may have changed.
"""

import pytest
import torch
from backend_choice import using
from built_files import EMULATED, Built
from counters import count
from lazuli._export import lowering, model_tracing
from lazuli._modules.module import TARGETS
from samples import with_gradients
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

EXPORT_TARGETS = ("file",) if EMULATED else (*TARGETS, "file")
# All that a target may refuse.
REFUSALS = {
    "tosa": [
        "TOSA has no float64",
        "TOSA has no bfloat16",
        "TOSA has no bitcast",
        "TOSA has no integers of 64 bits",
        "TOSA has no empty tensors",
        "TOSA has no dynamic sizes",
    ],
    "stablehlo": ["StableHLO has no sizes that depend on the data"],
}


def copies(inputs):
    return [x.detach().clone().requires_grad_(x.requires_grad) for x in inputs]


def tensors_in(tree):
    return [x for x in tree_leaves(tree) if torch.is_tensor(x)]


def run_lazily(program, inputs, expected):
    moved = [x.detach().to("lazy").requires_grad_(x.requires_grad) for x in inputs]
    outcome = program(*moved), moved
    # A copy has the same strides, unless the tensor has gaps or overlaps.
    yield "lazy", tree_map_only(torch.Tensor, lambda x: x.detach().cpu(), outcome)


def run_lazily_with_the_plain_plan(program, inputs, expected):
    with using("reference"):
        outcomes = list(run_lazily(program, inputs, expected))
    yield from outcomes


def run_compiled(program, inputs, expected):
    torch.compiler.reset()
    # Dynamo does not follow `autograd.grad`, so the gradients come from the compiled backward.
    forward = getattr(program, "forward", program)
    compiled = torch.compile(lambda *tensors: forward(*tensors), backend="lazuli")
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        results = (compiled if forward is program else with_gradients(compiled))(*inputs)
    yield "compile", (results, inputs)


def is_beyond_tosa(x):
    """TOSA's integers have 32 bits, and it may take a denormal number for zero."""
    if x.dtype == torch.int64:
        return not torch.equal(x.int().long(), x)
    return x.dtype == torch.float32 and bool(((x != 0) & (x.abs() < torch.finfo().tiny)).any())


def run_exported(program, inputs, expected):
    try:
        traced = model_tracing.trace(program, tuple(copies(inputs)), {}, None)
        traced = lowering.functionalized(traced)
    except GuardOnDataDependentSymNode:
        pytest.skip("PyTorch cannot trace a choice that rests on a size that depends on the data")
    for target in EXPORT_TARGETS:
        try:
            module = lowering.lower(traced, target.replace("file", "torch"), embed=True)
            module = Built(module, by_command=True) if target == "file" else module
        except NotImplementedError as refusal:
            for line in str(refusal).splitlines()[1:]:
                assert any(rule in line for rule in REFUSALS.get(target, [])), refusal
            continue
        given = copies(inputs)
        found = iter(tensors_in(module(*given)))

        def next_like(model, found=found):
            return (
                model
                if model is None
                else next(found)
                if torch.is_tensor(model)
                else next(found).item()
            )

        outcome = tree_map(next_like, expected[0]), given
        if target != "tosa" or not any(map(is_beyond_tosa, tensors_in((inputs, expected)))):
            yield target, outcome


FRONT_ENDS = {
    "lazy": run_lazily,
    "lazy-plain": run_lazily_with_the_plain_plan,
    "compile": run_compiled,
    "export": run_exported,
}


def layout(tensor):
    tensor = tensor.clone()
    return [step for size, step in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]


def check_against_eager(run, program, inputs, **tolerances):
    """Compares the results, the inputs and, where a front end has them, the strides."""
    given = copies(inputs)
    expected = program(*given), given
    for way, actual in run(program, copies(inputs), expected):
        torch.testing.assert_close(
            actual,
            expected,
            equal_nan=True,
            msg=lambda text, way=way: f"{way}: {text}",
            **tolerances,
        )
        for got, want in zip(tensors_in(actual), tensors_in(expected), strict=True):
            assert way in EXPORT_TARGETS or not want.numel() or layout(got) == layout(want)
    ran = count("UncachedCompile") + count("CachedCompile") + bool(EMULATED)
    assert ran or any(not x.numel() for x in tensors_in(expected))
