"""A run's rows as bars: each engine's speed against eager's."""

import io
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from .._replacing import write_file
from .report import speedups
from .results import Row

_COLOURS = {
    "lazy": "#1f4e9e",
    "capture": "#0b2545",
    "compile": "#5b9bd5",
    "tuned": "#f0d58c",
    "inductor": "#e69f00",
    "onnxruntime": "#999999",
    "openvino": "#cc79a7",
    "llama.cpp": "#009e73",
    "llama.cpp-flash": "#7fceb9",
}


def _label(name: str) -> str:
    """XML has no place for control characters, or for bytes that are not text."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in name)


@matplotlib.rc_context({"svg.fonttype": "none", "text.parse_math": False, "svg.hashsalt": "0"})
def draw(rows: list[Row], path: Path) -> None:
    models = list(dict.fromkeys(row.model for row in rows))
    modes = list(dict.fromkeys(row.mode for row in rows))
    engines = [name for name in _COLOURS if any(row.engine == name for row in rows)]
    figure = Figure((2 + 4 * len(modes), 1.5 + 0.45 * len(models)), layout="constrained")
    panels = figure.subplots(1, len(modes), sharey=True, squeeze=False)[0]
    for mode, panel in zip(modes, panels, strict=True):
        for i, engine in enumerate(engines):
            ratios, height = speedups(rows, mode, engine, "eager"), 0.8 / len(engines)
            places = [models.index(model) - 0.4 + (i + 0.5) * height for model in ratios]
            panel.barh(places, list(ratios.values()), height, color=_COLOURS[engine])
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(title=mode, xlabel="times as fast as eager", ylim=(len(models) - 0.5, -0.5))
        panel.set_yticks(range(len(models)), list(map(_label, models)))
    keys = [Patch(color=_COLOURS[name], label=name) for name in engines]
    figure.legend(handles=keys, loc="outside upper center", ncols=4, frameon=False)
    content = io.BytesIO()
    figure.savefig(content, format="svg", metadata={"Date": None})
    write_file(path, content.getvalue())
