"""``lazuli ops``: the op table, or the ops that a script used."""

import contextlib
import json
import os
import runpy
import sys
import traceback
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TextIO

from lazuli import _C
from lazuli._cli import op_table
from lazuli._compat.patching import replaced
from lazuli._lazy.device import mark_step
from lazuli._observe.reporting import place
from lazuli._tables import markdown


@dataclass
class _Usage:
    op: str
    calls: int = 0
    seconds: float = 0
    lines: dict[str, int] = field(default_factory=dict)


def _usages(log: Sequence[tuple[str, bool, str, str, int, int]], fell_back: bool) -> list[_Usage]:
    """The slowest first. The log has one op under several namespaces."""
    namespaces = {op.rpartition(":")[2]: op for op in op_table.overloads_by_op()}
    usages: dict[str, _Usage] = {}
    for op, is_fallback, script, caller, calls, nanoseconds in log:
        if is_fallback == fell_back:
            name = op.rpartition(":")[2]
            op = op if fell_back else namespaces.get(name, f"aten::{name}")
            usage = usages.setdefault(op, _Usage(op))
            usage.calls += calls
            usage.seconds += nanoseconds / 1e9
            lines = Counter(usage.lines) + Counter({place(script, caller): calls})
            usage.lines = dict(lines.most_common())
    return sorted(usages.values(), key=lambda usage: (-usage.seconds, -usage.calls, usage.op))


def _table(heading: str, usages: list[_Usage]) -> str:
    def row(usage: _Usage) -> list[object]:
        more = f" and {len(usage.lines) - 1} more" * (len(usage.lines) > 1)
        time = f"{1e3 * usage.seconds:.2f}" if usage.seconds else "-"
        return [usage.op, usage.calls, time, next(iter(usage.lines), "") + more]

    if not usages:
        return f"{heading}: none"
    return f"{heading}\n{markdown(['Op', 'Calls', 'ms', 'Line'], map(row, usages))}"


def _run(script: Path, arguments: Sequence[str]) -> int:
    """As Python would run it. Gives its exit status."""
    with (
        replaced(sys, "argv", [str(script), *arguments]),
        replaced(sys, "path", [str(script.resolve().parent), *sys.path]),
    ):
        try:
            variables = runpy.run_path(str(script), run_name="__main__")
            mark_step()  # for what `variables` still holds
            del variables
        except SystemExit as end:
            if isinstance(end.code, int | None):
                return end.code or 0
            print(end.code, file=sys.stderr)
            return 1
        except (Exception, KeyboardInterrupt):
            traceback.print_exc()
            return 1
    return 0


def _check_script(script: Path) -> None:
    if not script.is_file():
        raise FileNotFoundError(f"there is no script {script}")
    try:
        if script.suffix != ".pyc":
            compile(script.read_bytes(), script, "exec")
    except (SyntaxError, ValueError) as error:
        raise ValueError(f"{script} is not a Python script: {error}") from None


@contextlib.contextmanager
def _stdout_to_ourselves() -> Iterator[TextIO]:
    """Gives the standard output, and sends what anyone else writes there to stderr.

    The process's own is not given back: the script's threads and exit handlers may still write.
    """
    stdout = sys.stdout
    if sys.__stdout__ is None or stdout is not sys.__stdout__:
        with contextlib.redirect_stdout(sys.stderr):
            yield stdout
        return
    stdout.flush()
    with open(os.dup(stdout.fileno()), "w") as own:
        os.dup2(sys.stderr.fileno(), stdout.fileno())
        yield own


def show_table(as_json: bool) -> None:
    rows = op_table.rows()
    if not as_json:
        return print(markdown(op_table.HEADER, rows))
    entries = [
        {"op": op, "overloads": overloads.split(", ")}
        | dict(zip(op_table.TARGETS, outcomes, strict=True))
        for op, overloads, *outcomes in rows
    ]
    print(json.dumps(entries, indent=1))


def show_usage(script: Path, arguments: Sequence[str], as_json: bool, strict: bool) -> int:
    """Gives the exit status."""
    _check_script(script)
    process = os.getpid()
    with _stdout_to_ourselves() if as_json else contextlib.nullcontext(sys.stdout) as stdout:
        _C.start_op_log()
        try:
            status = _run(script, arguments)
        finally:
            log = _C.stop_op_log()
        if os.getpid() != process:  # the script has forked
            return status
        compiled, fallbacks = _usages(log, fell_back=False), _usages(log, fell_back=True)
        if as_json:
            lists = {"compiled": [*map(asdict, compiled)], "fallbacks": [*map(asdict, fallbacks)]}
            text = json.dumps(lists | {"status": status}, indent=1)
        elif log:
            text = f"{_table('Compiled', compiled)}\n\n{_table('Fell back', fallbacks)}"
        else:
            text = 'No op reached Lazuli. Use model.to("lazy") or torch.compile(backend="lazuli").'
        print(text, file=stdout)
    return status or int(strict and bool(fallbacks))
