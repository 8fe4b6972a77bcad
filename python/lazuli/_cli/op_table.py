"""The ops that have a definition, and how each fares in the export targets."""

import json
from collections import defaultdict
from pathlib import Path

from lazuli import _C

TARGETS = {"linalg": "Linalg", "tosa": "TOSA", "stablehlo": "StableHLO"}
HEADER = ["Op", "Overloads", *TARGETS.values()]
# `make op-table` measures and writes it.
OUTCOMES = Path(__file__).with_name("op_outcomes.json")


def overloads_by_op() -> dict[str, list[str]]:
    table = defaultdict(list)
    for name in sorted(_C.signatures()):
        op, _, overload = name.partition(".")
        table[op].append(overload or "default")
    return table


def rows() -> list[list[str]]:
    outcomes = json.loads(OUTCOMES.read_text())
    return [
        [op, ", ".join(overloads), *outcomes.get(op, ["-"] * len(TARGETS))]
        for op, overloads in overloads_by_op().items()
    ]
