"""Reads the verdicts of a sweep, and sums them up in Markdown."""

import json
from collections import Counter, defaultdict
from pathlib import Path

from lazuli._tables import grid

RESULTS = Path(__file__).parents[2] / "build" / "zoo.jsonl"
WAYS = {
    "lazy": "The lazy device",
    "compile": "`torch.compile`",
    "linalg": "Linalg",
    "stablehlo": "StableHLO",
}
VERDICTS = ["compiled", "fallback", "refused", "wrong", "crashed"]


def read(path):
    """The latest row for each task. A line that a kill cut short is left out."""
    lines = path.read_text().splitlines() if path.exists() else []
    rows = [
        json.loads(line) for line in lines if line.endswith("}}}") and line.count('"ways"') == 1
    ]
    return list({(row["model"], row["front_end"]): row for row in rows}.values())


def verdicts(rows, way):
    return {row["model"]: row["ways"][way] for row in rows if way in row["ways"]}


def figures(rows):
    lines = []
    for way, label in WAYS.items():
        counts = Counter(found["verdict"] for found in verdicts(rows, way).values())
        if taken := counts.total() - counts["beyond PyTorch"]:
            share = f"{counts['compiled']} ({counts['compiled'] / taken:.1%})"
            others = [counts[kind] for kind in VERDICTS[1:]]
            lines.append([*map(str, (label, counts.total(), taken, share, *others))])
    header = ["Way", "Models", "PyTorch takes", *map(str.capitalize, VERDICTS)]
    return grid(header, lines, padded=False)


def exceptions(rows):
    names = defaultdict(list)
    for way, label in WAYS.items():
        for model, found in sorted(verdicts(rows, way).items()):
            if found["verdict"] != "compiled":
                names[label, found["verdict"]].append(f"`{model}`")
    lines = [[*key, ", ".join(models)] for key, models in names.items()]
    return grid(["Way", "Verdict", "Models"], lines, padded=False)
