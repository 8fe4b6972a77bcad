"""Whether others use the machine's cores. That slows some engines more than the rest."""

import statistics
import time

import torch

#: A slowdown from which the host counts as busy.
BUSY = 1.15
_PROBE_SECONDS = 0.1
_SIDE_FOR_EACH_THREAD = 128


def probe() -> list[float]:
    """The times of one piece of arithmetic for each thread, which is too small to need memory."""
    x = torch.ones(torch.get_num_threads(), _SIDE_FOR_EACH_THREAD, _SIDE_FOR_EACH_THREAD)
    product, times = torch.empty_like(x), list[float]()
    end = time.perf_counter() + _PROBE_SECONDS
    while (begin := time.perf_counter()) < end or not times:
        torch.bmm(x, x, out=product)
        times.append(time.perf_counter() - begin)
    return times


def slowdown(probes: list[list[float]]) -> float:
    """Even a busy host leaves the cores alone for a moment, so the best time is a quiet one's."""
    return statistics.median(map(statistics.mean, probes)) / min(map(min, probes))
