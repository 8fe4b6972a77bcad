"""Runs a function in each of two processes that share a Gloo group."""

import datetime
import gc
import multiprocessing
from pathlib import Path

import torch
import torch.distributed as dist

# PyTorch imports this on demand. After that its default arguments would hold the group for ever.
import torch.distributed.nn

TIMEOUT = 60


def _main(function, rank, store):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    timeout = datetime.timedelta(seconds=TIMEOUT)
    dist.init_process_group("gloo", f"file://{store}", timeout, world_size=2, rank=rank)
    function(rank)
    # A Gloo thread that still frees a tensor while Python ends would abort the process.
    gc.collect()
    dist.destroy_process_group()
    threads = [name.read_text() for name in Path("/proc/self/task").glob("*/comm")]
    assert not any("gloo" in name for name in threads), "something still holds the group"


def exit_codes(function, folder):
    context = multiprocessing.get_context("spawn")
    processes = [
        context.Process(target=_main, args=(function, rank, folder / "store"), daemon=True)
        for rank in range(2)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join(10 * TIMEOUT)
        process.kill()
    return [process.exitcode for process in processes]
