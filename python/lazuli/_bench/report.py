"""A run's rows as text."""

import statistics
from collections.abc import Iterable, Iterator
from typing import Any

from .._tables import list_item, markdown
from . import host
from .results import OURS, Row

_HEADER = [
    *("Model", "Mode", "Engine", "Result", "Step, ms", "Spread", "x eager", "x best peer"),
    *(
        "First step, s",
        "Peak, MB",
        "Graphs a step",
        "Compiles",
        "Breaks",
        "lazy::",
        "aten::",
        "Host",
    ),
]


def speedups(rows: list[Row], mode: str, engine: str, peer: str) -> dict[str, float]:
    """By model, where both are right."""
    ours, theirs = (
        {r.model: r.step_ms for r in rows if (r.mode, r.engine, r.status) == (mode, name, "right")}
        for name in (engine, peer)
    )
    return {model: theirs[model] / time for model, time in ours.items() if model in theirs}


def _against_best_peer(row: Row, rows: list[Row]) -> float | None:
    peers = {other.engine for other in rows} - {*OURS}
    ratios = (speedups(rows, row.mode, row.engine, peer).get(row.model) for peer in peers)
    return min(filter(None, ratios), default=None) if row.engine in OURS else None


def _is_host_busy(row: Row) -> bool:
    return (row.host_slowdown or 0) >= host.BUSY


def _milliseconds(row: Row) -> str:
    return f"{row.step_ms:.{1 if row.step_ms >= 1 else 3}f}"


def brief(rows: Iterable[Row]) -> str:
    return ", ".join(
        f"{row.engine} {f'{_milliseconds(row)} ms' if row.status == 'right' else row.status}"
        for row in rows
    )


def _cells(row: Row, rows: list[Row]) -> list[str]:
    def shown(value: float | None, form: str = "") -> str:
        return "" if value is None else format(value, form)

    start = [row.model, row.mode, row.engine, row.status]
    if row.status == "failed":
        return start + [""] * (len(_HEADER) - len(start))
    fallbacks = sum(row.fallbacks.values())
    counts = [sum(row.counters.values()) - fallbacks, fallbacks]
    return [
        *start,
        _milliseconds(row),
        f"{(max(row.rounds_ms) - min(row.rounds_ms)) / row.step_ms:.0%}",
        shown(speedups(rows, row.mode, row.engine, "eager").get(row.model), ".2f"),
        shown(_against_best_peer(row, rows), ".2f"),
        shown(row.first_step_s, ".1f"),
        shown(row.peak_mb),
        shown(row.graphs_per_step, ".3g"),
        shown(row.compiles),
        shown(row.graph_breaks),
        *(str(count) * (row.engine in OURS) for count in counts),
        ("busy" if _is_host_busy(row) else "quiet") if row.host_slowdown else "",
    ]


def _means(rows: list[Row]) -> str:
    peers = list(dict.fromkeys(row.engine for row in rows if row.engine not in OURS))

    def mean(mode: str, engine: str, peer: str) -> str:
        ratios = speedups(rows, mode, engine, peer).values()
        return f"{statistics.geometric_mean(ratios):.2f} over {len(ratios)}" if ratios else ""

    ways = dict.fromkeys((row.mode, row.engine) for row in rows if row.engine in OURS)
    return markdown(
        ["Geometric mean", "Engine", *(f"x {peer}" for peer in peers)],
        ([*way, *(mean(*way, peer) for peer in peers)] for way in ways),
    )


def _rates(rows: list[Row]) -> str:
    """Each rate is held against the best that a peer has for it."""
    rates = {
        (row.model, row.engine): (row.prompt_rate, row.token_rate)
        for row in rows
        if row.status == "right" and row.prompt_rate and row.token_rate
    }

    def cells(model: str, engine: str) -> Iterator[str]:
        yield from (model, engine)
        peers = [pair for (m, e), pair in rates.items() if m == model and e not in OURS]
        for part, rate in enumerate(rates[model, engine]):
            yield f"{rate:.1f}"
            yield f"{rate / max(pair[part] for pair in peers):.2f}" if peers else ""

    header = ["Tokens a second", "Engine", "Prompt", "x best peer", "Reply", "x best peer"]
    return markdown(header, (list(cells(*key)) for key in rates)) if rates else ""


def text(rows: list[Row], setting: dict[str, Any]) -> str:
    notes = [
        list_item(f"{row.model}, {row.mode}, {row.engine}: {note}")
        for row in rows
        for note in (row.note, *(f"{op} fell back x{n}" for op, n in row.fallbacks.items()))
        if note
    ]
    parts = [
        "{processor}, {threads} threads, PyTorch {torch}".format(**setting)
        + (f", backend {setting['backend']}" if "backend" in setting else "")
        + (f", in {setting['dtype']}" if "dtype" in setting else "")
        + (f", quantized as {setting['quantized']}" if "quantized" in setting else ""),
        markdown(_HEADER, (_cells(row, rows) for row in rows)),
        "The host was busy during some rows, so their ratios may be off. Repeat them with --fresh."
        * any(map(_is_host_busy, rows)),
        _means(rows),
        _rates(rows),
        "\n".join(notes),
    ]
    return "\n\n".join(filter(None, parts))
