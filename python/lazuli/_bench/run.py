"""Times models on several engines, which take turns so that the machine's drift hits all alike."""

import contextlib
import dataclasses
import os
import statistics
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .. import _C
from . import chart, host, outputs, report, results, sources
from .engines import ENGINES
from .process import Failure, Worker
from .results import OURS, Row
from .suite import BUILT_IN, GENERATORS, SUITE
from .workloads import WORKLOADS, mode_of

_TURN_SECONDS = 0.5
# The peers' tuning guides advise an allocator that keeps freed memory.
_KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 34)}


def _references(rows: dict[str, Row], log: Path, timeout: float) -> Any:
    """Eager's evidence. The rows of a user's model learn which files it is made from."""
    name, mode = rows["eager"].model, rows["eager"].mode
    with Worker(sys.executable, log, timeout) as worker:
        if name in BUILT_IN:
            return worker.call("references", name, mode)
        own = sources.digests([os.path.abspath(name)])
        for row in rows.values():
            row.sources = own
        worker.call("watch_sources")
        references = worker.call("references", name, mode)
        files = worker.call("sources_seen") | own
    for row in rows.values():
        row.sources = files
    return references


def _measure(rows: dict[str, Row], rounds: int, log: Path, timeout: float) -> None:
    """Fills in the rows of one model in one mode."""
    name, mode = rows["eager"].model, rows["eager"].mode
    workers: dict[str, Worker] = {}

    @contextlib.contextmanager
    def surviving(engine: str) -> Iterator[Worker]:
        try:
            yield workers[engine]
        except Failure as failure:
            rows[engine].note = str(failure)
            workers.pop(engine).close()

    with contextlib.ExitStack() as stack:
        # What is not timed runs side by side: loading here, and the verdicts below.
        for engine in rows:
            variables = {} if engine in ("eager", *OURS) else _KEEP_MEMORY
            workers[engine] = stack.enter_context(Worker(sys.executable, log, timeout, **variables))
            workers[engine].ask("prepare", name, mode)
        try:
            references = _references(rows, log, timeout)
        except Failure as failure:
            for row in rows.values():
                row.note = f"in eager: {failure}"
            return
        for engine in list(workers):
            with surviving(engine) as worker:
                worker.answer()
        for engine in list(workers):
            print(f"  starting {engine}", file=sys.stderr)
            with surviving(engine) as worker:
                worker.call("start", engine)
        print("  timing", file=sys.stderr)
        probes = []
        for _ in range(rounds):
            for engine in list(workers)[:1]:
                with surviving(engine) as worker:
                    probes.append(worker.call("probe_host"))
            for engine in list(workers):
                with surviving(engine) as worker:
                    times = worker.call("take_turn", _TURN_SECONDS)
                    rows[engine].rounds_ms.append(1e3 * statistics.median(times))
        for row in rows.values() if probes else ():
            row.host_slowdown = host.slowdown(probes)
        print("  checking", file=sys.stderr)
        for engine in list(workers):
            with surviving(engine) as worker:
                rows[engine] = dataclasses.replace(rows[engine], **worker.call("figures"))
                worker.ask("verdict", *references)
        for engine in list(workers):
            with surviving(engine) as worker:
                row, (faults, remark) = rows[engine], worker.answer()
                row.status, row.note = "wrong" if faults else "right", "; ".join(faults) or remark
                worker.close()


def _is_settled(row: Row) -> bool:
    """A peer that failed would fail again."""
    return row.status == "right" or row.engine not in ("eager", *OURS)


def _without_stale(rows: list[Row], models: Sequence[str]) -> list[Row]:
    now = sources.digests({path for row in rows for path in row.sources})

    def is_current(row: Row) -> bool:
        # In another working folder, the same name is another file.
        is_other = row.model in models and os.path.abspath(row.model) not in row.sources
        is_unchanged = bool(row.sources) and row.sources.items() <= now.items()
        return row.model in BUILT_IN or (is_unchanged and not is_other)

    for name in dict.fromkeys(row.model for row in rows if not is_current(row)):
        print(f"{name} has changed, so its earlier rows are dropped", file=sys.stderr)
    return list(filter(is_current, rows))


def _modes_of(name: str) -> Sequence[str]:
    if name in WORKLOADS:
        return [mode_of(name)]
    if name in GENERATORS:
        return ["generate"]
    return ["eval", "train"] if name in SUITE else [*ENGINES]


def _tasks(models: Sequence[str], modes: Sequence[str]) -> list[tuple[str, str]]:
    """No models stands for the suite and the generators."""
    names = models or [*SUITE, *GENERATORS]
    tasks = [(name, mode) for name in names for mode in modes if mode in _modes_of(name)]
    for name in models:
        if name not in dict(tasks):
            raise ValueError(f"{name} needs --modes {' or '.join(_modes_of(name))}")
    return tasks


def run(
    models: Sequence[str],
    modes: Sequence[str],
    engines: Sequence[str],
    rounds: int,
    timeout: float,
    folder: Path,
    fresh: bool,
    backend: str = "cpu",
) -> int:
    """Gives the exit status."""
    tasks = _tasks(models, modes)
    path, setting = folder / "results.json", results.setting(Path(_C.__file__), backend)
    earlier = [] if fresh else results.read(path, setting)
    log = outputs.prepare(folder, [path.name, "table.md", "chart.svg"])
    rows = _without_stale(earlier, models)
    for number, task in enumerate(tasks, 1):
        old = [row for row in rows if (row.model, row.mode) == task]
        wanted = ["eager", *engines, *(row.engine for row in old)]
        new = {e: Row(*task, e) for e in wanted if e in ENGINES[task[1]]}
        is_done = len(old) == len(new) and all(map(_is_settled, old))
        print(f"[{number}/{len(tasks)}]", *task, "is done" * is_done, file=sys.stderr)
        if not is_done:
            _measure(new, rounds, log, timeout)
            print(f"  {report.brief(new.values())}", file=sys.stderr)
            rows = [row for row in rows if row not in old] + list(new.values())
            results.write(path, setting, rows)
    results.write(path, setting, rows)
    text = report.text(rows, setting)
    print(text)
    outputs.write_text(folder / "table.md", text)
    chart.draw(rows, folder / "chart.svg")
    return int(not all(_is_settled(row) for row in rows if (row.model, row.mode) in tasks))
