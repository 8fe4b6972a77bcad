"""What Lazuli has done, and which lines of a program make it slow."""

import os
from pathlib import Path

import torch._lazy.metrics

from lazuli import _C

_HEADINGS = {"cut": "Graph cuts", "compile": "Compiles", "fallback": "Fallbacks"}


class Report(str):
    """Text that shows itself as it is at the interactive prompt."""

    def __repr__(self) -> str:
        return str(self)


def _summary() -> list[str]:
    metrics = torch._lazy.metrics
    counts: dict[str, int] = {name: metrics.counter_value(name) for name in metrics.counter_names()}

    def count(name: str) -> int:
        return counts.get(name, 0)

    ops = sorted((name for name in counts if "::" in name), key=count, reverse=True)
    compiled = [name for name in ops if name.startswith("lazy::")]
    fallbacks = [f"{name} x{count(name)}" for name in ops if name not in compiled]
    rows = {
        "graphs run": count("UncachedCompile") + count("CachedCompile"),
        "graphs compiled": count("UncachedCompile"),
        "kernels compiled": count("KernelCompile"),
        "ops traced": f"{sum(map(count, compiled))} of {len(compiled)} kinds",
        "fallbacks": ", ".join(fallbacks) or "none",
        "time compiling": f"{count('CompileMicroseconds') / 1e6:.2f} s",
        "time running": f"{count('RunMicroseconds') / 1e6:.2f} s",
    }
    return [f"{label:17} {value}" for label, value in rows.items()]


def _place(script: str, caller: str) -> str:
    """The user's line, and the library's line that it led to."""
    own = script.removeprefix(f"{Path.cwd()}{os.sep}")
    library = caller.rpartition(f"-packages{os.sep}")[2] if caller != script else ""
    return " via ".join(filter(None, (own, library)))


def report() -> Report:
    """Totals, then each cut, compile and fallback with its count, its cause and its line.

    It covers the time since ``torch._lazy.metrics.reset()``.
    """
    lines = _summary()
    events = sorted(_C.events(), key=lambda event: -event[-1])
    for wanted, heading in _HEADINGS.items():
        rows = [
            f"{count:6}  {cause:28}  {_place(script, caller)}".rstrip()
            for kind, cause, script, caller, count in events
            if kind == wanted
        ]
        lines += ["", heading, *rows] if rows else []
    return Report("\n".join(lines))
