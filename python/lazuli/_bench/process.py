"""Starts a worker, calls it, and keeps it off the processor between its turns."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Self

_LAUNCH = """
import sys, types
sys.modules["_harness"] = types.ModuleType("_harness")
sys.modules["_harness"].__path__ = [sys.argv[1]]
from _harness._bench.worker import serve
serve(int(sys.argv[2]))
"""


class Failure(RuntimeError):
    """The worker raised, died or ran out of time."""


class Worker:
    """It has empty compile caches. What it prints goes to `log`."""

    def __init__(self, python: str, log: Path, timeout: float, **variables: str) -> None:
        self._timeout, self._caches = timeout, tempfile.TemporaryDirectory()
        variables |= {
            "TORCHINDUCTOR_CACHE_DIR": f"{self._caches.name}/inductor",
            "LAZULI_CACHE_DIR": f"{self._caches.name}/lazuli",
            # Inductor needs the compiler that is installed beside this Python.
            "PATH": f"{Path(python).parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        }
        self._pipe, theirs = multiprocessing.Pipe()
        with theirs, log.open("a") as output:
            self._process = subprocess.Popen(
                [python, "-P", "-c", _LAUNCH, Path(__file__).parents[1], str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=os.environ | variables,
                pass_fds=[theirs.fileno()],
                process_group=0,
            )

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)

    def call(self, method: str, *arguments: Any) -> Any:
        self.ask(method, *arguments)
        return self.answer()

    def ask(self, method: str, *arguments: Any) -> None:
        self._signal(signal.SIGCONT)
        with contextlib.suppress(ConnectionError):  # `answer` tells of a death
            self._pipe.send((method, arguments))

    def answer(self) -> Any:
        try:
            if not self._pipe.poll(self._timeout):
                raise Failure(f"no answer in {self._timeout:.0f} s")
            answer, complaint = self._pipe.recv()
        except (EOFError, ConnectionError):
            status = self._process.wait()
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise Failure(f"the process died ({cause})") from None
        finally:
            self._signal(signal.SIGSTOP)  # idle threads spin
        if complaint:
            raise Failure(complaint)
        return answer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if not self._pipe.closed:
            self._signal(signal.SIGKILL)
            self._process.wait()
            self._pipe.close()
            self._caches.cleanup()
