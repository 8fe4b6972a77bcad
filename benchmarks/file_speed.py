"""Times a .lazuli file beside the same module in Python, and its first result in a new process."""

import argparse
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import lazuli
import numpy
import torch
import torchvision
import transformers

LAZULI_RUN = shutil.which("lazuli-run")


def resnet50() -> tuple[torch.nn.Module, torch.Tensor]:
    return torchvision.models.resnet50(), torch.randn(1, 3, 224, 224)


def mobilenet_v2() -> tuple[torch.nn.Module, torch.Tensor]:
    return torchvision.models.mobilenet_v2(), torch.randn(1, 3, 224, 224)


def bert() -> tuple[torch.nn.Module, torch.Tensor]:
    model = transformers.BertForSequenceClassification(transformers.BertConfig())
    return model, torch.randint(1000, (1, 128))


MODELS = {build.__name__: build for build in (resnet50, mobilenet_v2, bert)}


def milliseconds(step) -> float:
    """The median of a second of runs, as `lazuli-run --time` takes it."""
    times: list[float] = []
    while sum(times) < 1 or len(times) < 5:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


@torch.no_grad()
def measure(name: str, folder: Path, rounds: int) -> list[float]:
    model, x = MODELS[name]()
    module = lazuli.export(model.eval(), (x,))
    lazuli.build(module, folder / "model.lazuli")
    numpy.save(folder / "x.npy", x.numpy())
    command = [LAZULI_RUN, folder / "model.lazuli", folder / "x.npy"]
    command += ["--threads", str(torch.get_num_threads())]
    captured, moved = lazuli.capture(model.to("lazy")), x.to("lazy")

    def run(*options: str) -> str:
        return subprocess.run(
            [*command, *options], env={}, capture_output=True, check=True
        ).stdout.decode()

    engines = [
        lambda: milliseconds(lambda: module(x)),
        lambda: milliseconds(lambda: torch.utils._pytree.tree_leaves(captured(moved))[0].cpu()),
        lambda: float(re.findall(r"([\d.]+) ms", run("--time"))[1]),
        lambda: milliseconds(run),
    ]
    # The pause lets the last engine's threads stop spinning.
    times = [[time.sleep(0.3) or engine() for engine in engines] for _ in range(1 + rounds)]
    return [statistics.median(column) for column in zip(*times[1:], strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print("| Model | Module | Captured | File | A process, from start to exit |")
    print("| --- " * 5 + "|")
    for name in options.models:
        with tempfile.TemporaryDirectory() as folder:
            cells = (f"{each:.1f}" for each in measure(name, Path(folder), options.rounds))
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
