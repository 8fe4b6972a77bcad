"""What Lazuli has done, and which lines of a program make it slow."""

import os
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import torch._lazy.metrics

from lazuli import _C

_HEADINGS = {
    "break": "Graph breaks in torch.compile",
    "capture": "Captured calls that were traced",
    "cut": "Graph cuts",
    "compile": "Compiles",
    "fallback": "Fallbacks",
}
_MANY_SIZES = 3

# Dynamo's graph breaks from before the last reset.
_forgotten: list[Any] = []
# And the time that it had taken by then.
_earlier_dynamo_seconds = 0.0


class Report(str):
    """Text that shows itself as it is at the interactive prompt."""

    def __repr__(self) -> str:
        return str(self)


def _dynamo_seconds() -> float:
    """With AOTAutograd, which runs inside it."""
    dynamo = sys.modules.get("torch._dynamo.utils")
    spent = dynamo.calculate_time_spent() if dynamo else {}
    return float(spent.get("entire_frame_compile", 0))


def _summary() -> list[str]:
    metrics = torch._lazy.metrics
    counts: dict[str, int] = {name: metrics.counter_value(name) for name in metrics.counter_names()}

    def count(name: str) -> int:
        return counts.get(name, 0)

    ops = sorted((name for name in counts if "::" in name), key=count, reverse=True)
    compiled = [name for name in ops if name.startswith("lazy::")]
    fallbacks = [f"{name} x{count(name)}" for name in ops if name not in compiled]
    in_dynamo = _dynamo_seconds() - _earlier_dynamo_seconds
    rows = {
        "graphs run": count("UncachedCompile") + count("CachedCompile"),
        "graphs compiled": count("UncachedCompile"),
        **({"calls replayed": count("Replayed")} if count("Replayed") else {}),
        "kernels compiled": count("KernelCompile"),
        "ops traced": f"{sum(map(count, compiled))} of {len(compiled)} kinds",
        "fallbacks": ", ".join(fallbacks) or "none",
        **({"time in Dynamo": f"{in_dynamo:.2f} s"} if in_dynamo > 0 else {}),
        "time compiling": f"{count('CompileMicroseconds') / 1e6:.2f} s",
        "time running": f"{count('RunMicroseconds') / 1e6:.2f} s",
    }
    if on_device := count("DeviceMicroseconds"):
        rows["time on device"] = f"{on_device / 1e6:.2f} s"
        moved = (count(f"Bytes{way}Device") / 1e6 for way in ("To", "From"))
        rows["moved"] = "{:.1f} MB to the device, {:.1f} MB from it".format(*moved)
    return [f"{label:17} {value}" for label, value in rows.items()]


def short_line(line: str) -> str:
    """Without the working folder or the folder of installed packages."""
    return line.rpartition(f"-packages{os.sep}")[2].removeprefix(f"{Path.cwd()}{os.sep}")


def place(script: str, caller: str) -> str:
    """The user's line, and the library's line that it led to."""
    return " via ".join(map(short_line, filter(None, dict.fromkeys((script, caller)))))


def _graph_breaks() -> list[Any]:
    dynamo = sys.modules.get("torch._dynamo.utils")
    return dynamo.graph_break_reasons if dynamo else []


def _break_events() -> list[tuple[str, str, str, str, int]]:
    def describe(found: Any) -> tuple[str, str]:
        lines = [f"{frame.filename}:{frame.lineno}" for frame in found.user_stack] or [""]
        return found.reason.strip().partition("\n")[0], lines[-1]

    old = set(map(id, _forgotten))
    counts = Counter(describe(found) for found in _graph_breaks() if id(found) not in old)
    return [("break", cause, line, line, count) for (cause, line), count in counts.items()]


def _advice_on_padding(events: list[tuple[str, str, str, str, int]]) -> list[str]:
    """For a backend that compiles anew for each shape, once that takes most of the time."""
    sizes: dict[tuple[str, str], set[int]] = {}
    for kind, cause, script, caller, _ in events:
        if kind == "size":
            op, _space, size = cause.rpartition(" ")
            sizes.setdefault((op, place(script, caller)), set()).add(int(size))
    compiling, running, on_device = (
        torch._lazy.metrics.counter_value(f"{name}Microseconds") or 0
        for name in ("Compile", "Run", "Device")
    )
    rows = [
        f"  {op} at {line} has had {len(seen)} new sizes, from {min(seen)} to {max(seen)}"
        for (op, line), seen in sizes.items()
        if len(seen) >= _MANY_SIZES
    ]
    heading = "Compiling for each new shape takes most of the time. Pad these to a few fixed sizes:"
    return ["", heading, *rows] if rows and compiling > max(running, on_device) else []


def reset() -> None:
    global _earlier_dynamo_seconds
    _earlier_dynamo_seconds = _dynamo_seconds()
    _C.clear_events()
    _forgotten[:] = _graph_breaks()


def report() -> Report:
    """Totals, then each graph break, cut, compile and fallback with its count, cause and line.

    It covers the time since ``torch._lazy.metrics.reset()``.
    """
    lines = _summary()
    events = sorted(_C.events() + _break_events(), key=lambda event: -event[-1])
    for wanted, heading in _HEADINGS.items():
        rows = [
            f"{count:6}  {cause:28}  {place(script, caller)}".rstrip()
            for kind, cause, script, caller, count in events
            if kind == wanted
        ]
        lines += ["", heading, *rows] if rows else []
    return Report("\n".join(lines + _advice_on_padding(events)))
