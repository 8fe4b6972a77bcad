"""Calls random programs at other sizes as exports, and with other numbers on the lazy device.

Each call must give eager's results, or be refused.
"""

import argparse
import collections
import contextlib
import logging
import math
import os
import random
import re
import sys
import traceback
import warnings

import torch
from built_files import export_to
from lazuli import _C
from torch.export import Dim

from fuzz.generator import EAGER_ERRORS, SCALARS, Program, given, scope_for
from fuzz.programs import difference

DYNAMIC_TARGETS = "torch", "linalg", "stablehlo", "file"
OTHER_EXTENTS = [0, 1, 1, 2, 3, 4, 6, 8, 9, 16, 21, 40]
CALLS = 3
MOST_ELEMENTS = 50_000


def as_function(program):
    count = len(program.inputs)
    header = f"def function({', '.join(program.names[:count])}):"
    lines = [header, *program.lines[count:], f"return {', '.join(program.names[count:])},"]
    scope = scope_for("cpu")
    exec("\n    ".join(lines), scope)
    return scope["function"]


def inputs_of(program, extents):
    return [
        given("cpu", number, [extents.get(n, n) for n in shape], dtype, program.has_specials)
        for number, shape, dtype in program.inputs
    ]


def other_extents(program, rng):
    sizes = sorted({n for _, shape, _ in program.inputs for n in shape if n > 1})
    while True:
        extents = {n: rng.choice(OTHER_EXTENTS) for n in sizes if rng.random() < 0.7}
        shapes = ([extents.get(n, n) for n in shape] for _, shape, _ in program.inputs)
        if max(map(math.prod, shapes)) <= MOST_ELEMENTS:
            return extents


def is_for_a_count_of_one(program, error):
    """PyTorch traces a size that depends on the data as if nothing squeezed or broadcast it."""
    selects = [re.search(r"\[v\d+ > 0\]", line) for line in program.lines]
    tensors = [program.scope[name] for name in program.names]
    return (
        any(selects)
        and any(1 in x.shape for x in tensors)
        and re.search("Runtime assertion failed|not the declared type|a computed size", str(error))
    )


def judge_call(program, module, extents):
    """A verdict, or an AssertionError."""
    try:
        wanted = program.variant(extents=extents)
    except EAGER_ERRORS as error:
        with contextlib.suppress(*EAGER_ERRORS):
            module(*inputs_of(program, extents))
            raise AssertionError(f"it gives a result where eager raises: {error}") from None
        return "raises as eager does"
    if wanted is None:
        return "cannot be judged"
    inputs = inputs_of(program, extents)
    try:
        results = module(*inputs)
    except (RuntimeError, ValueError) as error:
        if is_for_a_count_of_one(wanted, error):
            return "refused"
        assert extents and re.search(r"shape\[\d+\]|the module", str(error)), f"it fails: {error}"
        assert "no plan" not in str(error), error
        return "refused"
    found = [*inputs, *(results if isinstance(results, tuple) else [results])]
    for name, got in zip(program.names, found, strict=True):
        want = wanted.scope[name]
        torch.testing.assert_close(got, want, rtol=0, atol=wanted.error_of(want), equal_nan=True)
    return "right"


def at_other_sizes(program, target, rng):
    """Yields a verdict for each call."""
    inputs = inputs_of(program, {})
    shapes = [[Dim.AUTO] * x.dim() for x in inputs]
    try:
        module = export_to(target, as_function(program), inputs, dynamic_shapes=shapes)
    except NotImplementedError:
        yield "not exported by Lazuli"
        return
    except _C.Refusal as error:
        raise AssertionError(f"Lazuli wrote what it cannot read: {error}") from None
    except Exception as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        assert "lazuli" not in frame.f_globals["__name__"], f"the export fails: {error!r}"
        yield "not traced by PyTorch"
        return
    for extents in [{}, *(other_extents(program, rng) for _ in range(CALLS))]:
        try:
            yield judge_call(program, module, extents)
        except AssertionError as error:
            raise AssertionError(f"as {target}, with the sizes {extents}: {error}") from None


def with_other_scalars(program, rng):
    """From the second call on, a number that has changed is an argument of the compiled graph."""
    if not any("{s}" in form for _, form, _ in program.steps):
        return
    for _ in range(CALLS + 1):
        # A number of the other type would make another graph.
        scalars = {s: rng.choice([t for t in SCALARS if type(t) is type(s)]) for s in SCALARS}
        try:
            other = program.variant(scalars=scalars)
        except EAGER_ERRORS:
            continue
        if other:
            fault = difference(other, other.lines, other.kept)
            assert not fault, f"with the numbers {scalars}: {fault}"
            yield "right"


def failures(seeds, verdicts, targets=DYNAMIC_TARGETS):
    for seed in seeds:
        program, rng = Program(seed), random.Random(seed)
        try:
            target = targets[seed // 3 % len(targets)]
            verdicts.update(f"sizes: {each}" for each in at_other_sizes(program, target, rng))
            verdicts.update(f"numbers: {each}" for each in with_other_scalars(program, rng))
        except AssertionError as error:
            yield "\n".join([f"# seed {seed}", *program.lines, f"# {program.kept}: {error}"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=5_000)
    parser.add_argument("--targets", nargs="+", choices=DYNAMIC_TARGETS, default=DYNAMIC_TARGETS)
    options = parser.parse_args()
    os.environ["LAZULI_STRICT"] = "1"
    warnings.simplefilter("ignore")
    logging.disable()
    end, failed, verdicts = options.first + options.count, 0, collections.Counter()
    for start in range(options.first, end, 100):
        for failure in failures(range(start, min(start + 100, end)), verdicts, options.targets):
            print(failure, end="\n\n")
            failed += 1
        done = min(start + 100, end) - options.first
        print(f"{done} programs, {failed} failures: {dict(sorted(verdicts.items()))}", flush=True)
    sys.exit(failed > 0)


if __name__ == "__main__":
    main()
