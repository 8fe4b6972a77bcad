"""Times a data-parallel training step: torchrun --nproc-per-node 2 data_parallel.py"""

import copy
import statistics
import time
from collections.abc import Callable

import lazuli
import torch
import torch.distributed as dist
import transformers
from torch.nn.parallel import DistributedDataParallel

WARM_UP, ROUNDS = 4, 7


def step_of(way: str, model: torch.nn.Module) -> Callable[[], None]:
    device = "lazy" if way == "lazy device" else "cpu"
    optimizer = torch.optim.AdamW(model.to(device).parameters(), 1e-5, fused=way == "eager" or None)
    forward = model if device == "lazy" else DistributedDataParallel(model)
    update = optimizer.step
    if way == "torch.compile":
        forward, update = (torch.compile(part, backend="lazuli") for part in (forward, update))

    def step() -> None:
        ids, labels = torch.randint(1000, (4, 128)), torch.randint(2, (4,))
        optimizer.zero_grad()
        forward(ids.to(device), labels=labels.to(device)).loss.backward()
        if device == "lazy":
            lazuli.average_gradients(model)
        update()

    return step


def main() -> None:
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    start = transformers.BertForSequenceClassification(transformers.BertConfig())
    ways = "eager", "lazy device", "torch.compile"
    steps = {way: step_of(way, copy.deepcopy(start)) for way in ways}
    seconds: dict[str, list[float]] = {way: [] for way in ways}
    for _ in range(WARM_UP + ROUNDS):
        for way, step in steps.items():
            dist.barrier()
            begin = time.perf_counter()
            step()
            dist.barrier()
            seconds[way].append(time.perf_counter() - begin)
    medians = {way: statistics.median(times[WARM_UP:]) for way, times in seconds.items()}
    for way, median in medians.items() if dist.get_rank() == 0 else ():
        print(f"{way}: {median * 1e3:.0f} ms, {medians['eager'] / median:.2f} times eager's speed")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
