"""Where the time of a block of code goes, kernel by kernel."""

import functools
import json
import os
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple, Self

import torch

from lazuli import _C
from lazuli._lazy.device import mark_step
from lazuli._observe.reporting import short_line
from lazuli._replacing import write_file


class _Interval(NamedTuple):
    name: str
    begin: int
    end: int
    is_step: bool
    detail: str = ""
    line: str = ""
    operations: int = 0
    bytes: int = 0


class Kernel(NamedTuple):
    """The totals of all calls that have one name, shape and line."""

    name: str
    line: str
    calls: int
    seconds: float
    operations: int
    """Multiplications and additions, for a matmul or a convolution. Otherwise 0."""
    bytes: int
    share: float
    """Of the machine's limit: of its arithmetic or of its memory, whichever is nearer."""


@functools.cache
def _limits(threads: int) -> tuple[float, float]:
    return _C.measure_limits()


def _seconds(intervals: list[_Interval]) -> float:
    return sum(each.end - each.begin for each in intervals) / 1e9


class Profile:
    """What ``lazuli.profile()`` recorded. Print it for a table."""

    def __init__(self) -> None:
        self._intervals: list[_Interval] = []
        self._begin = self._end = 0

    def __enter__(self) -> Self:
        self._limits = _limits(torch.get_num_threads())
        mark_step()
        _C.start_profile()
        self._begin = time.monotonic_ns()
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        try:
            if not error:
                mark_step()
        finally:
            self._end = time.monotonic_ns()
            self._intervals = list(map(_Interval._make, _C.stop_profile()))

    @property
    def kernels(self) -> list[Kernel]:
        """From the one that took longest."""
        groups = defaultdict(list)
        for each in self._intervals:
            if each.is_step:
                groups[f"{each.name} {each.detail}".strip(), each.line].append(each)
        kernels = []
        for (name, line), calls in groups.items():
            seconds = max(_seconds(calls), 1e-9)
            work = sum(each.operations for each in calls), sum(each.bytes for each in calls)
            least = max(amount / limit for amount, limit in zip(work, self._limits, strict=True))
            kernels.append(Kernel(name, line, len(calls), seconds, *work, least / seconds))
        return sorted(kernels, key=lambda kernel: -kernel.seconds)

    @property
    def phases(self) -> dict[str, float]:
        """The seconds of the whole block, by what they went into."""
        compiling, running = (
            _seconds([each for each in self._intervals if each.name == name and not each.is_step])
            for name in ("Compile", "Run")
        )
        kernels = _seconds([each for each in self._intervals if each.is_step])
        return {
            "tracing and Python": (self._end - self._begin) / 1e9 - compiling - running,
            "planning and compiling": compiling,
            "packing and dispatch": running - kernels,
            "kernels": kernels,
        }

    def __str__(self) -> str:
        if not self._end:
            return "The profile is ready when its block has ended."
        operations, traffic = (limit / 1e9 for limit in self._limits)
        lines = [f"{phase:23}{seconds * 1e3:10.2f} ms" for phase, seconds in self.phases.items()]
        lines += [f"limits: {operations:.0f} GFLOP/s, {traffic:.0f} GB/s", ""]
        lines.append(f"{'ms':>9} {'calls':>6} {'rate':>13} {'limit':>6}  kernel, line")
        for each in self.kernels:
            unit = "GFLOP/s" if each.operations else "GB/s"
            rate = (each.operations or each.bytes) / each.seconds / 1e9
            place = ", ".join(filter(None, (each.name, short_line(each.line))))
            lines.append(
                f"{each.seconds * 1e3:9.3f} {each.calls:6} {rate:5.0f} {unit:7} {each.share:6.0%}"
                f"  {place}"
            )
        return "\n".join(lines)

    __repr__ = __str__

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes JSON for ``chrome://tracing`` or Perfetto."""
        events = [
            {
                "name": each.name,
                "ph": "X",
                "pid": 0,
                "tid": 0,
                "ts": (each.begin - self._begin) / 1e3,
                "dur": (each.end - each.begin) / 1e3,
                "args": dict(list(each._asdict().items())[-4:]) if each.is_step else {},
            }
            for each in [_Interval("Python", self._begin, self._end, False), *self._intervals]
        ]
        write_file(Path(path), json.dumps({"traceEvents": events}).encode())


def profile() -> Profile:
    """``with lazuli.profile() as profile:`` times each kernel that runs in the block.

    On the lazy device, the start and the end of the block each end a step.
    """
    return Profile()
