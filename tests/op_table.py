"""Writes docs/ops.md from the ops' definitions and from how the op tests fare in each target."""

import re
import sys
from collections import defaultdict
from pathlib import Path
from unittest import mock

import pytest

PAGE = Path(__file__).parents[1] / "docs" / "ops.md"
COLUMNS = {"linalg": "Linalg", "tosa": "TOSA", "stablehlo": "StableHLO"}
HEAD = """# Ops

`make op-table` writes this page. Every op here runs on the lazy device, under `torch.compile` and
in torch-dialect text, with its in-place and `out=` forms where the front end has them.

The columns show what happened when the op tests were exported: "yes" if one with the op was, and
otherwise the reason for the refusal. A dash means that no test's export holds the op, mostly since
PyTorch replaces it first. [Exporting](exporting.md#targets) has the limits that hold for all ops.
"""


def overloads_by_op():
    from lazuli import _C

    table = defaultdict(list)
    for name in sorted(_C.signatures()):
        table[name.partition(".")[0]].append(name.partition(".")[2] or "default")
    return table


def row_start(op, overloads):
    return f"| `{op}` | {', '.join(overloads)} |"


def decomposed():
    from lazuli import _decompositions

    return ", ".join(f"`{name}`" for name in _decompositions._RARE.split())


def outcomes_of_the_tests():
    from lazuli import _export
    from lazuli._nodes import op_name

    outcomes, lower = {}, _export.lower

    def watched(program, names, target, embed):
        try:
            module = lower(program, names, target, embed)
        except NotImplementedError as refusal:
            for op, reason in re.findall(r"(\w+::\w+)\S*: \w+ has (no [^,\n]*)", str(refusal)):
                outcomes.setdefault((op, target), reason)
            raise
        calls = (node for node in program.graph.nodes if node.op == "call_function")
        outcomes.update({(op_name(node).partition(".")[0], target): "yes" for node in calls})
        return module

    with mock.patch.object(_export, "lower", watched):
        if status := pytest.main(["-q", "-k", "export", str(Path(__file__).with_name("ops"))]):
            sys.exit(status)
    return outcomes


def main():
    outcomes = outcomes_of_the_tests()
    lines = [HEAD, f"| Op | Overloads | {' | '.join(COLUMNS.values())} |", "| --- " * 5 + "|"]
    for op, overloads in overloads_by_op().items():
        cells = (f" {outcomes.get((op, target), '-')} |" for target in COLUMNS)
        lines.append(row_start(op, overloads) + "".join(cells))
    lines += [
        "",
        "These come from PyTorch's decompositions, so text cannot hold them:",
        decomposed(),
    ]
    PAGE.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
