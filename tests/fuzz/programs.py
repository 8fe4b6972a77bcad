"""Holds the optimised plan and the plain plan against eager, on random programs."""

import argparse
import os
import sys
import warnings

import lazuli
import torch
from lazuli import _C

from fuzz.generator import Program, scope_for

PLANS = {"optimised": "cpu", "plain": "reference"}
# Changing the plan forgets the kernels, so each plan takes many programs in a row.
ROUND = 500


def results_of(lines, kept, device):
    scope = scope_for(device, lazuli.mark_step)
    exec("\n".join(lines), scope)
    results = [scope[name] for name in kept]
    scope.clear()
    return [x.cpu() for x in results]


def difference(program, lines, kept):
    try:
        expected = results_of(lines, kept, "cpu")
    except Exception:
        return None  # a line that others need has been dropped
    try:
        for name, got, want in zip(kept, results_of(lines, kept, "lazy"), expected, strict=True):
            error = program.error_of(program.scope[name])
            torch.testing.assert_close(got, want, rtol=0, atol=error, equal_nan=True)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def shrink(program, differs=difference):
    """The fewest lines and results that still differ, as a script."""
    lines, kept = program.lines, program.kept
    kept = next(([name] for name in program.names if differs(program, lines, [name])), kept)
    for line in reversed(program.lines):
        fewer = lines.copy()
        fewer.remove(line)
        lines = fewer if differs(program, fewer, kept) else lines
    return "\n".join([*lines, f"# {', '.join(kept)}: {differs(program, lines, kept)}"])


def failures(seeds):
    programs = {seed: Program(seed) for seed in seeds}
    try:
        for plan, backend in PLANS.items():
            lazuli.set_backend(backend)
            _C.forget_graphs()
            for seed, program in programs.items():
                if difference(program, program.lines, program.kept):
                    yield f"# seed {seed}, {plan} plan\n{shrink(program)}"
    finally:
        lazuli.set_backend("cpu")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=20_000)
    options = parser.parse_args()
    os.environ["LAZULI_STRICT"] = "1"
    warnings.simplefilter("ignore")
    end, failed = options.first + options.count, 0
    for start in range(options.first, end, ROUND):
        for failure in failures(range(start, min(start + ROUND, end))):
            print(failure, end="\n\n")
            failed += 1
        print(f"{min(start + ROUND, end) - options.first} programs, {failed} failures", flush=True)
    sys.exit(failed > 0)


if __name__ == "__main__":
    main()
