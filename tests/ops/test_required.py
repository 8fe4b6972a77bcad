"""Every overload of every op in required-ops.txt, in place and with `out` too."""

import itertools
from pathlib import Path

import lazuli
import pytest
import torch
import torchvision  # noqa: F401 (has schemas)
from required_calls import value_for
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

LINES = Path(__file__).with_name("required-ops.txt").read_text().splitlines()
NAMES = [name for line in LINES if not line.startswith("#") for name in line.split()]
TEXT_ONLY = ["Int", "size", "prim::NumToTensor"]
DTYPES = [torch.float32, torch.float64, torch.int64, torch.int32, torch.uint8, torch.bool]
# Other tests see to these ops' values.
UNPREDICTABLE = ["bernoulli_", "dropout", "empty_strided", "new_empty", "normal_", "random_"]

aten = torch.ops.aten
# What an op that has no CPU kernel must do.
STAND_INS = {
    "_copy_from": lambda x, to, _: to.copy_(x),
    "_copy_from_and_resize": lambda x, to: to.copy_(x),
    "convolution_overrideable": aten.convolution,
    "convolution_backward_overrideable": lambda *a: aten.convolution_backward(*a[:3], [3], *a[3:]),
}


def overloads(name):
    full = name if "::" in name else f"aten::{name}"
    for form in full, f"{full}_":
        for schema in torch._C._jit_get_schemas_for_operator(form):
            qualified = ".".join(filter(None, (form, schema.overload_name)))
            # The rest belong to TorchScript, to named tensors or to CUDA.
            is_for_tensors = torch._C._dispatch_has_kernel(qualified)
            if (
                is_for_tensors
                and "name" not in schema.overload_name
                and "out_dtype" not in str(schema)
            ):
                yield schema


def op_of(schema):
    space, base = schema.name.split("::")
    return getattr(getattr(getattr(torch.ops, space), base), schema.overload_name or "default")


def parameters_of(schema):
    return [(argument.name, argument.kwarg_only) for argument in schema.arguments]


def split(parameters, values, device):
    """Into positional and keyword arguments."""
    named = {
        name: torch.device(device) if name == "device" else value
        for (name, _), value in zip(parameters, values, strict=True)
    }
    return [named.pop(name) for name, is_keyword in parameters if not is_keyword], named


def call(name, schema, values, device):
    """The op's results and its arguments afterwards."""
    moved = tree_map_only(torch.Tensor, lambda x: x.to(device, copy=True), values)
    positional, keywords = split(parameters_of(schema), moved, device)
    op = stand_in(name) if device == "cpu" and name in STAND_INS else op_of(schema)
    return op(*positional, **keywords), moved


def stand_in(name):
    def run(*positional, **outs):
        results = STAND_INS[name](*positional)
        for out, result in zip(
            outs.values(), results if isinstance(results, tuple) else [results], strict=False
        ):
            out.resize_(result.shape).copy_(result)
        return results

    return run


def accepted_call(name, schema, dtype):
    """Arguments that eager takes in this dtype, if there are any, and what it makes of them."""
    inputs = [
        value_for(name, argument, dtype) for argument in schema.arguments if not argument.is_out
    ]
    count = len(schema.arguments) - len(inputs)
    for kinds in itertools.product(
        dict.fromkeys([dtype, torch.int64, torch.float32]), repeat=count
    ):
        values = inputs + [torch.empty(0, dtype=kind) for kind in kinds]
        try:
            return values, call(name, schema, values, "cpu")
        except RuntimeError:
            continue
    return None


def types_of(outcome):
    return tree_map_only(torch.Tensor, lambda x: (x.shape, x.dtype), outcome)


@pytest.mark.parametrize("name", [name for name in NAMES if name not in TEXT_ONLY])
def test_every_overload(name):
    schemas = list(overloads(name))
    assert schemas, f"nothing ran {name}"
    for schema in schemas:
        calls = list(filter(None, (accepted_call(name, schema, dtype) for dtype in DTYPES)))
        assert calls, f"nothing ran {schema}"
        for values, expected in calls:
            actual = call(name, schema, values, "lazy")
            lazuli.mark_step()
            if name in UNPREDICTABLE:
                assert types_of(actual) == types_of(expected), schema
                continue
            torch.testing.assert_close(
                *(
                    tree_map_only((str, torch.dtype), hash, outcome)
                    for outcome in (actual, expected)
                ),
                check_device=False,
                equal_nan=True,
                msg=lambda text, schema=schema: f"{schema}: {text}",
            )


@pytest.mark.parametrize(
    "name", [name for name in NAMES if name not in [*TEXT_ONLY, *UNPREDICTABLE, *STAND_INS]]
)
@torch._dynamo.config.patch(capture_scalar_outputs=True)
def test_every_front_end(name, check):
    """The overloads without `out`, each in the first dtype that it takes, as one program."""
    calls = []
    for schema in overloads(name):
        if not any(argument.is_out for argument in schema.arguments):
            accepted = filter(None, (accepted_call(name, schema, dtype) for dtype in DTYPES))
            leaves, structure = tree_flatten(next(accepted)[0])
            calls.append((op_of(schema), parameters_of(schema), leaves, structure))

    def program(*tensors):
        given, results = iter(tensors), [tensors[0]]
        for op, names, leaves, structure in calls:
            values = [next(given).clone() if torch.is_tensor(x) else x for x in leaves]
            positional, keywords = split(
                names, tree_unflatten(values, structure), tensors[0].device
            )
            results += tree_leaves(op(*positional, **keywords))
        return [torch.as_tensor(x, device=tensors[0].device) * 1 for x in results if x is not None]

    tensors = [x for *_, leaves, _ in calls for x in leaves if torch.is_tensor(x)]
    check(program, *tensors or [torch.ones(1)])
