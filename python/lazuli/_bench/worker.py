"""One engine on one model, in a process of its own. It answers calls that come through a pipe."""

import re
import statistics
import sys
import time
import traceback
import warnings
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
import torch._lazy.metrics
from torch import Tensor
from torch.utils._pytree import tree_map_only

from . import audit, host, llama_peer, sources, ties
from .cases import load
from .engines import ENGINES
from .generation import Replier

_WARM_UP_STEPS = 3


def _counters() -> dict[str, int]:
    metrics = torch._lazy.metrics
    return {name: metrics.counter_value(name) for name in metrics.counter_names()}


def _graphs_run() -> int:
    return sum(_counters().get(name, 0) for name in ("UncachedCompile", "CachedCompile"))


def _graph_breaks() -> int:
    """The optimizer's do not count, since Inductor's engine does not compile it."""
    from torch._dynamo.utils import graph_break_reasons

    files = ([frame.filename for frame in found.user_stack] for found in graph_break_reasons)
    return sum(not any("/torch/optim/" in file for file in stack) for stack in files)


class _Session:
    references = staticmethod(audit.references)
    probe_host = staticmethod(host.probe)
    watch_sources = staticmethod(sources.watch)
    sources_seen = staticmethod(sources.seen)

    def prepare(self, name: str, mode: str) -> None:
        self._name, self._mode, self._case = name, mode, load(name, mode)

    def start(self, engine: str) -> None:
        self._engine = engine
        begin = time.perf_counter()
        self._step = ENGINES[self._mode][engine](self._case)
        self._timed_step()
        self._first_step = time.perf_counter() - begin
        for _ in range(_WARM_UP_STEPS - 1):
            self._timed_step()
        self._steps, self._graphs_before = 0, _graphs_run()

    def _timed_step(self) -> float:
        inputs = tree_map_only(Tensor, Tensor.clone, (self._case.args, self._case.kwargs))
        begin = time.perf_counter()
        self._step(*inputs)
        return time.perf_counter() - begin

    def take_turn(self, seconds: float) -> list[float]:
        times = [self._timed_step()]
        while sum(times) < seconds:
            times.append(self._timed_step())
        self._steps += len(times)
        return times

    def figures(self) -> dict[str, Any]:
        # ru_maxrss would start from the parent's.
        (peak,) = re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())
        found = {"first_step_s": self._first_step, "peak_mb": int(peak) // 1024}
        if isinstance(self._step, Replier):
            rates = zip(*self._step.rates[_WARM_UP_STEPS:], strict=True)
            found["prompt_rate"], found["token_rate"] = map(statistics.median, rates)
        if self._engine in ("inductor", "compile"):
            found["graph_breaks"] = _graph_breaks()
            found["compiles"] = torch._dynamo.utils.counters["stats"]["unique_graphs"]
        if self._engine not in ("lazy", "capture", "compile"):
            return found
        counters = _counters()
        return found | {
            "graphs_per_step": (_graphs_run() - self._graphs_before) / self._steps,
            "compiles": counters.get("UncachedCompile", 0),
            "counters": {name: count for name, count in counters.items() if "::" in name},
        }

    def _evidence(self) -> audit.Evidence:
        if self._mode == "train":
            self._case.model.load_state_dict(load(self._name, self._mode).model.state_dict())
        return audit.evidence(self._case, self._step)

    def verdict(self, own: audit.Evidence, exact: audit.Evidence) -> tuple[list[str], str]:
        """The faults, and a remark."""
        found = self._evidence()
        tolerance = llama_peer.TOLERANCE if self._engine in llama_peer.ENGINES else audit.TOLERANCE
        faults = audit.faults(found, own, exact, tolerance)
        if len(faults) == 1 and faults[0].startswith("gradients:"):
            inputs = ties.inputs_during(self._case.model, self._evidence)
            if audit.is_explained_by_ties(found, self._name, inputs):
                return [], f"{faults[0]}, all from ties in ReLU or max pooling"
        return faults, ""

    def installation(self) -> str:
        import lazuli

        return str(Path(lazuli.__file__).parent)


def serve(descriptor: int) -> None:
    warnings.simplefilter("ignore")
    pipe, session = Connection(descriptor), _Session()
    while True:
        method, arguments = pipe.recv()
        try:
            pipe.send((getattr(session, method)(*arguments), None))
        except Exception as error:
            traceback.print_exc()
            sys.stderr.flush()
            pipe.send((None, f"{type(error).__name__}: {error}".strip().partition("\n")[0]))
