"""Writes docs/ops.md from the ops' definitions, a conformance run, and the op tests' exports."""

import argparse
import json
import re
import sys
from collections import defaultdict
from pathlib import Path
from unittest import mock

import pytest
from conformance import summary
from conformance.entries import family_of
from conformance.exclusions import reason_for
from conformance.trials import ROUNDING_ALLOWANCE
from lazuli._cli import op_table
from lazuli._export import lowering
from lazuli._fx import decompositions
from lazuli._fx.nodes import op_name
from lazuli._tables import grid

PAGE = Path(__file__).parents[1] / "docs" / "ops.md"
CAUSES = {
    "do not fit a storage": "It reads an input's storage beyond the input",
    "the module was exported for": "The data gives a size that the export's guards rule out",
    "dtype argument is not supported": "`torch.norm` takes `dtype=` only on devices that it knows",
    "": "PyTorch cannot trace it",
}
TEMPLATE = """# Ops

`make op-table` writes this page. `lazuli ops SCRIPT` [lists the ops](benchmarking.md#a-scripts-ops)
that your own program uses.

## Conformance

`make conformance` runs every entry of PyTorch's OpInfo database. The lazy device gets the samples,
gradients and error inputs in every dtype. `torch.compile` and the targets get the samples in
float32, or in int64 if an entry has no float32. An entry counts as the worst of its samples. The
rows below `bfloat16`, but for `torch.compile`, are for the entries that compile on the lazy device.

- *Other forms of a call* are four samples with `out=`, with `dtype=`, in place, and with one
  operand in another dtype. Where eager raises, Lazuli must too.
- *Ten sizes* is one sample and its gradients, grown ten times. It is wrong if more than four of the
  sizes compile. An entry is left out if no sample can grow, or if it then gives more tensors, as
  `unbind` does.

{figures}

A result is right if it has eager's shape and dtype, and is within OpInfo's tolerance of eager's. It
is also right if it is within that tolerance, plus {allowance} times eager's own error, of the
result in float64. Of random ops only shapes and dtypes are compared, and an unstable sort may order
ties otherwise. TOSA does not get the samples that are empty, denormal or beyond 32 bits.

These OpInfo entries do not compile on the lazy device in float32:

{exclusions}

These are refused elsewhere:

{refusals}

## Definitions

Every op here runs on the lazy device, under `torch.compile` and in torch-dialect text, with its
in-place and `out=` forms where the front end has them. The `_foreach_` ops and the `_copy` forms of
{copies} come from PyTorch's decompositions, so text cannot hold them.

The columns show what happened when OpInfo's samples and the op tests were exported: "yes" if one
with the op was, and otherwise the reason for the refusal. A dash means that no export holds the op,
mostly since PyTorch replaces it first. [Exporting](exporting.md#targets) has the limits that hold
for all ops.

{definitions}
"""


def definitions():
    rows = [[f"`{op}`", *cells] for op, *cells in op_table.rows()]
    return grid(op_table.HEADER, rows, padded=False)


def outcomes_of_the_tests():
    outcomes, lower = {}, lowering.lower

    def watched(trace, target, embed):
        try:
            module = lower(trace, target, embed)
        except NotImplementedError as refusal:
            for op, reason in re.findall(r"(\w+::\w+)\S*: \w+ has (no [^,\n]*)", str(refusal)):
                outcomes.setdefault((op, target), reason)
            raise
        calls = (node for node in trace.program.graph.nodes if node.op == "call_function")
        outcomes.update({(op_name(node).partition(".")[0], target): "yes" for node in calls})
        return module

    with mock.patch.object(lowering, "lower", watched):
        if status := pytest.main(["-q", "-k", "export", str(Path(__file__).with_name("ops"))]):
            sys.exit(status)
    return outcomes


def record_outcomes(rows):
    outcomes = outcomes_of_the_tests() | {
        (op.partition(".")[0], target): "yes"
        for target in op_table.TARGETS
        for found in summary.verdicts(rows, target).values()
        for op in found["ops"]
    }
    lines = [
        f'"{op}": {json.dumps([outcomes.get((op, target), "-") for target in op_table.TARGETS])}'
        for op in op_table.overloads_by_op()
    ]
    op_table.OUTCOMES.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def by_reason(header, pairs):
    names = defaultdict(list)
    for reason, name in pairs:
        names[reason].append(f"`{name}`")
    rows = [[*reason, ", ".join(sorted(entries))] for reason, entries in sorted(names.items())]
    return grid([*header, "Entries"], rows, padded=False)


def exclusions(rows):
    pairs = [
        ((reason_for(name) or f"The family of {family_of(name)} may fall back.",), name)
        for name, found in summary.verdicts(rows, "lazy", "float32").items()
        if found["verdict"] != "compiled"
    ]
    return by_reason(["Reason"], pairs)


def refusals(rows):
    def cause(found):
        if said := re.search(r"\w+ has no [^,]*|the [^:]* is not supported", found["reason"]):
            return said[0].strip()
        return next(text for sign, text in CAUSES.items() if re.search(sign, found["reason"]))

    compiled = summary.compiled_entries(rows)
    pairs = [
        ((label, cause(found)), name)
        for way, label in (summary.ON_THE_LAZY_DEVICE | summary.WAYS).items()
        for name, found in summary.verdicts(rows, way).items()
        if found["verdict"] == "refused" and name in compiled
    ]
    return by_reason(["Way", "Cause"], pairs)


def write_page(rows):
    PAGE.write_text(
        TEMPLATE.format(
            figures=summary.figures(rows),
            allowance=ROUNDING_ALLOWANCE,
            exclusions=exclusions(rows),
            refusals=refusals(rows),
            copies=", ".join(f"`{name}`" for name in decompositions._COPIES.split()),
            definitions=definitions(),
        )
    )


def rewrite_definitions():
    """The table ends the page."""
    before, _, _ = PAGE.read_text().rpartition("\n\n|")
    PAGE.write_text(f"{before}\n\n{definitions()}\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--definitions", action="store_true", help="only list the defined ops anew")
    if parser.parse_args().definitions:
        rewrite_definitions()
    else:
        verdicts = summary.read(summary.RESULTS)
        record_outcomes(verdicts)
        write_page(verdicts)
