"""BERT-base requests a second, from one thread and from two, with one worker each."""

import copy
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import lazuli  # noqa: F401
import torch
import transformers

REQUESTS, ROUNDS = 6, 5


def rate(serve: Callable[[], object], pool: ThreadPoolExecutor, threads: int) -> float:
    def client(_: int) -> None:
        with torch.no_grad():
            for _ in range(REQUESTS):
                serve()

    start = time.perf_counter()
    list(pool.map(client, range(threads)))
    return threads * REQUESTS / (time.perf_counter() - start)


def main() -> None:
    torch.set_num_threads(1)
    model = transformers.BertForSequenceClassification(transformers.BertConfig()).eval()
    ids = torch.randint(1000, (1, 128))
    moved, compiled = copy.deepcopy(model).to("lazy"), torch.compile(model, backend="lazuli")
    engines: dict[str, Callable[[], object]] = {
        "eager": lambda: model(ids),
        "lazy": lambda: moved(ids.to("lazy")).logits.cpu(),
        "torch.compile": lambda: compiled(ids),
    }
    with ThreadPoolExecutor(2) as pool:
        for name, serve in engines.items():
            rate(serve, pool, 1)
            pairs = [(rate(serve, pool, 1), rate(serve, pool, 2)) for _ in range(ROUNDS)]
            alone = statistics.median(one for one, _ in pairs)
            gain = statistics.median(two / one for one, two in pairs)
            print(f"{name}: {alone:.2f} a second from one thread, {gain:.2f} times that from two")


if __name__ == "__main__":
    main()
