"""Each runs in a new process, since the heap that other tests leave behind moves the figure."""

import multiprocessing
import resource
from pathlib import Path

import pytest
import torch
from small_training import Training


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def growth(warm_up, rows):
    torch.set_num_threads(1)
    training, marks = Training(), []
    for count in rows:
        training.x = torch.randn(count, 64).to("lazy")
        training.step()
        marks.append(resident_megabytes())
    return marks[-1] - marks[warm_up - 1]


@pytest.mark.parametrize(
    ("warm_up", "rows"),
    [pytest.param(1000, [128] * 11_000, marks=pytest.mark.slow), (300, range(1400, 100, -1))],
    ids=["10,000 steps", "1,000 shapes"],
)
def test_memory_is_flat(warm_up, rows):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply_async(growth, (warm_up, rows)).get(900) < 4
