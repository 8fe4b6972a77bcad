"""Every overload of every op in required-ops.txt, in place and with `out` too."""

import itertools
from pathlib import Path

import lazuli
import pytest
import torch
import torchvision  # noqa: F401 (has schemas)
from required_calls import value_for
from torch.utils._pytree import tree_map_only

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
            if is_for_tensors and not any(word in str(schema) for word in ("Dimname", "out_dtype")):
                yield schema


def call(name, schema, values, device):
    """The op's results and its arguments afterwards."""
    space, base = schema.name.split("::")
    op = getattr(getattr(getattr(torch.ops, space), base), schema.overload_name or "default")
    moved = tree_map_only(torch.Tensor, lambda x: x.to(device, copy=True), values)
    positional, keywords = [], {}
    for argument, value in zip(schema.arguments, moved, strict=True):
        value = torch.device(device) if argument.name == "device" else value
        if argument.kwarg_only:
            keywords[argument.name] = value
        else:
            positional.append(value)
    if device == "cpu" and name in STAND_INS:
        op = stand_in(name)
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
