"""Reads the verdicts of a run, and sums them up in Markdown."""

import json
from collections import Counter
from pathlib import Path

from conformance.entries import DTYPE_NAMED, ENTRIES, dtypes_of, family_of
from conformance.judge import VERDICTS

RESULTS = Path(__file__).parents[2] / "build" / "conformance"
WAYS = {"compile": "`torch.compile`", "linalg": "Linalg", "stablehlo": "StableHLO", "tosa": "TOSA"}
ON_THE_LAZY_DEVICE = {"forms": "Lazy, other forms of a call", "sizes": "Lazy, ten sizes"}
WAYS |= {"stablehlo on xla": "StableHLO on XLA", "tosa on arm": "TOSA on Arm's model"}


def main_dtype(op):
    return next((dtype for dtype in ("float32", "int64") if dtype in dtypes_of(op)), None)


def read(folder):
    """The latest row for each task. A line that a kill cut short is left out."""
    lines = [line for path in folder.glob("*.jsonl") for line in path.read_text().splitlines()]
    rows = [json.loads(line) for line in lines if line.endswith("}") and line.count('"entry"') == 1]
    rows.sort(key=lambda row: row["at"])
    return list({(row["entry"], row["front_end"], row["dtype"]): row for row in rows}.values())


def verdicts(rows, way, dtype=None):
    return {
        row["entry"]: row["ways"][way]
        for row in rows
        if way in row["ways"] and row["dtype"] == (dtype or main_dtype(ENTRIES[row["entry"]]))
    }


def compiled_entries(rows):
    return {name for name, way in verdicts(rows, "lazy").items() if way["verdict"] == "compiled"}


def figures(rows):
    lines = [
        f"| Way | Entries | Samples | {' | '.join(map(str.capitalize, VERDICTS))} |",
        "| --- " * 8 + "|",
    ]

    def add(label, found):
        if counts := Counter(way["verdict"] for way in found.values()):
            cells = [label, len(found), sum(way["samples"] for way in found.values())]
            cells.append(f"{counts['compiled']} ({counts['compiled'] / len(found):.1%})")
            lines.append(
                f"| {' | '.join(map(str, cells + [counts[kind] for kind in VERDICTS[1:]]))} |"
            )

    single = verdicts(rows, "lazy", "float32")
    add("Lazy, float32", single)
    add(
        "The same, but for the families that may fall back",
        {name: way for name, way in single.items() if not family_of(name)},
    )
    for dtype in DTYPE_NAMED:
        if dtype != "float32":
            add(f"Lazy, {dtype}", verdicts(rows, "lazy", dtype))
    compiled = compiled_entries(rows)
    for way, label in (ON_THE_LAZY_DEVICE | WAYS).items():
        found = verdicts(rows, way)
        add(
            label,
            found if way == "compile" else {name: found[name] for name in compiled & found.keys()},
        )
    return "\n".join(lines)
