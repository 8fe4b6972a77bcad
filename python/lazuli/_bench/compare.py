"""Holds two installations of Lazuli against each other."""

import contextlib
import json
import math
import statistics
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .._tables import markdown
from . import outputs
from .process import Failure, Worker
from .results import fallbacks_in

# Two processes of one build can differ by this much for as long as they live.
TOLERANCE = 1.03
# A row is not fine while its interval reaches this.
_MUST_RULE_OUT = 1.08
CONFIDENCE = 0.95
_TURN_SECONDS = 0.15
# Pairs of processes. A row gets the next one until it has a verdict.
_PAIRS_FOR_AN_ALARM, _MOST_PAIRS = 3, 8


@dataclass
class Comparison:
    model: str
    mode: str
    engine: str
    base_ms: list[float] = field(default_factory=list)
    new_ms: list[float] = field(default_factory=list)
    alarms: list[str] = field(default_factory=list)
    note: str = ""

    def ratio(self) -> tuple[float, float, float]:
        return median_with_interval([b / a for a, b in zip(self.base_ms, self.new_ms, strict=True)])

    def verdict_on_speed(self, pairs: int) -> str | None:
        """None if it needs another pair of processes."""
        low, ratio, high = self.ratio()
        has_enough = pairs >= _PAIRS_FOR_AN_ALARM
        if has_enough and low > TOLERANCE:
            return "slower"
        if high < _MUST_RULE_OUT and (has_enough or ratio <= TOLERANCE):
            return "fine"
        return None if pairs < _MOST_PAIRS else "too noisy to tell"


def median_with_interval(values: Sequence[float]) -> tuple[float, float, float]:
    """The low end, the median and the high end. By the sign test, which outliers cannot sway."""
    ordered, count, skipped = sorted(values), len(values), 0
    while 2 * sum(math.comb(count, i) for i in range(skipped + 2)) / 2**count <= 1 - CONFIDENCE:
        skipped += 1
    return ordered[skipped], statistics.median(ordered), ordered[-1 - skipped]


@dataclass(frozen=True)
class _Judge:
    pythons: dict[str, str]
    rounds: int
    timeout: float
    log: Path

    def worker(self, side: str) -> Worker:
        return Worker(self.pythons[side], self.log, self.timeout)

    def _time(self, row: Comparison, workers: dict[str, Worker]) -> None:
        for number in range(self.rounds):
            order = ("base", "new") if number % 2 else ("new", "base")
            times = {side: workers[side].call("take_turn", _TURN_SECONDS) for side in order}
            row.base_ms.append(1e3 * statistics.median(times["base"]))
            row.new_ms.append(1e3 * statistics.median(times["new"]))

    def _inspect(self, row: Comparison, workers: dict[str, Worker]) -> None:
        fallbacks = {
            side: fallbacks_in(worker.call("figures")["counters"])
            for side, worker in workers.items()
        }
        fresh = fallbacks["new"].keys() - fallbacks.get("base", {}).keys()
        row.alarms += [f"new fallback {op}" for op in sorted(fresh)]
        references = workers["new"].call("references", row.model, row.mode)
        faults, _ = workers["new"].call("verdict", *references)
        row.alarms += [f"wrong {fault}" for fault in faults]

    def _try_pair(self, row: Comparison, inspects: bool) -> None:
        with contextlib.ExitStack() as stack:
            workers = {side: stack.enter_context(self.worker(side)) for side in ("new", "base")}
            for worker in workers.values():
                worker.ask("prepare", row.model, row.mode)
            workers["new"].answer()
            workers["new"].call("start", row.engine)
            try:
                workers["base"].answer()
                workers["base"].call("start", row.engine)
            except Failure as failure:
                row.note = f"the base fails: {failure}"
                workers.pop("base").close()
                workers["new"].call("take_turn", 0)
            else:
                self._time(row, workers)
            if inspects:
                self._inspect(row, workers)

    def judge(self, row: Comparison) -> None:
        pairs, verdict = 0, None
        try:
            while not verdict:
                self._try_pair(row, inspects=pairs == 0)
                if not row.new_ms:
                    return
                pairs += 1
                verdict = row.verdict_on_speed(pairs)
        except Failure as failure:
            row.alarms.append(f"failed: {failure}")
        if verdict == "slower":
            row.alarms.append(verdict)
        elif verdict and verdict != "fine":
            row.note = verdict


def _cells(row: Comparison) -> list[str]:
    figures = [""] * 4
    if row.new_ms:
        low, ratio, high = row.ratio()
        figures = [f"{statistics.median(times):.1f}" for times in (row.base_ms, row.new_ms)]
        figures += [f"{ratio:.3f}", f"{low:.3f} to {high:.3f}"]
    return [row.model, row.mode, row.engine, *figures, "; ".join(row.alarms) or row.note or "fine"]


def compare(
    base: str,
    new: str,
    models: Sequence[str],
    modes: Sequence[str],
    engines: Sequence[str],
    rounds: int,
    timeout: float,
    folder: Path,
) -> int:
    """`base` and `new` are Pythons. Gives the exit status."""
    log = outputs.prepare(folder, ["comparison.md", "comparison.json"])
    judge = _Judge({"base": base, "new": new}, rounds, timeout, log)
    for side, python in judge.pythons.items():
        with judge.worker(side) as worker:
            try:
                print(f"{side}: {worker.call('installation')}")
            except Failure as failure:
                raise ValueError(
                    f"{python} cannot run Lazuli: {failure}; see {judge.log}"
                ) from None
    rows = [Comparison(name, mode, way) for name in models for mode in modes for way in engines]
    for number, row in enumerate(rows, 1):
        print(f"[{number}/{len(rows)}]", row.model, row.mode, row.engine, file=sys.stderr)
        judge.judge(row)
    header = ["Model", "Mode", "Engine", "Base, ms", "New, ms", "New / base"]
    text = markdown([*header, f"{CONFIDENCE:.0%} interval", "Verdict"], map(_cells, rows))
    print(f"\n{text}")
    outputs.write_text(folder / "comparison.md", text)
    whole = {"format": 1, "rows": list(map(asdict, rows))}
    outputs.write_text(folder / "comparison.json", json.dumps(whole, indent=1))
    return int(any(row.alarms for row in rows))
