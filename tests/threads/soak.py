"""Threads serve one model through each front end, and must give one thread's results."""

import argparse
import copy
import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor

import lazuli
import torch
from torch import nn

VOCABULARY = 100


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, 64)
        self.mix = nn.Conv1d(64, 64, 3, padding=1)
        self.projections, self.norm = nn.Linear(64, 192), nn.LayerNorm(64)

    def forward(self, ids):
        x = self.mix(self.embedding(ids).mT).mT
        heads = self.projections(x).unflatten(-1, (3, 4, 16)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(*heads)
        return self.norm(x + attended.transpose(1, 2).flatten(2))


def on_the_lazy_device(model):
    moved = copy.deepcopy(model).to("lazy")
    return lambda ids: moved(ids.to("lazy")).cpu()


def exported_to(target):
    def export(model):
        sizes = [{1: torch.export.Dim("length", min=2, max=64)}]
        example = (torch.zeros(2, 9, dtype=torch.long),)
        return lazuli.export(model, example, target=target, dynamic_shapes=sizes)

    return export


FRONT_ENDS = {
    "lazy": on_the_lazy_device,
    "compile": lambda model: torch.compile(model, backend="lazuli", dynamic=True),
    "torch-module": exported_to("torch"),
    "linalg-module": exported_to("linalg"),
}


def soak(front_end, threads, is_done):
    """Gives the number of requests. Every tenth is bad, and only those may fail."""
    torch.manual_seed(0)
    model = Encoder().eval()
    serve = torch.no_grad()(FRONT_ENDS[front_end](model))
    requests = [torch.randint(VOCABULARY, (2, length)) for length in range(3, 40, 3)]
    for ids in requests:
        torch.testing.assert_close(serve(ids), model(ids), rtol=1e-4, atol=1e-4)
    expected = list(map(serve, requests))

    def client(seed):
        choose = random.Random(seed).randrange
        for count in itertools.count():
            if is_done(count):
                return count
            number, is_bad = choose(len(requests)), count % 10 == seed
            try:
                result = serve(requests[number] + VOCABULARY * is_bad)
            except (IndexError, RuntimeError) as error:
                assert is_bad and "index" in str(error), error
            else:
                assert not is_bad and torch.equal(result, expected[number])

    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(client, range(threads)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("front_ends", nargs="*", default=FRONT_ENDS)
    parser.add_argument("--minutes", type=float, default=10, help="for each front end")
    parser.add_argument("--threads", type=int, default=8)
    options = parser.parse_args()
    for front_end in options.front_ends:
        end = time.monotonic() + 60 * options.minutes
        count = soak(front_end, options.threads, lambda _, end=end: time.monotonic() > end)
        print(f"{front_end}: {count} requests from {options.threads} threads, all right")


if __name__ == "__main__":
    main()
