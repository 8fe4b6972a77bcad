"""Times the lazy device against eager on work whose shapes keep changing.

The two take turns in one process, and each figure is a total over the same inputs.
"""

import copy
import time
from collections.abc import Callable, Sequence

import lazuli  # noqa: F401 (provides the device)
import torch
import torch._lazy.metrics
import transformers

DEVICES = "cpu", "lazy"
PROMPTS = [
    "The history of the",
    "In a small town by the sea, there lived an old",
    "A compiler is a program that turns",
]


def kernels() -> int:
    return torch._lazy.metrics.counter_value("KernelCompile") or 0


def compare(name: str, run: Callable[[str, int], object], warm: int, timed: Sequence[int]) -> None:
    """`run(device, case)` first gets the cases below `warm`, which are not timed."""
    for case in range(warm):
        for device in DEVICES:
            run(device, case)
    before, seconds = kernels(), dict.fromkeys(DEVICES, 0.0)
    for case in timed:
        for device in DEVICES:
            start = time.perf_counter()
            run(device, case)
            seconds[device] += time.perf_counter() - start
    eager, lazy = seconds.values()
    print(
        f"{name}: eager {eager:.3f} s, lazy {lazy:.3f} s, {eager / lazy:.2f} times as fast, "
        f"{kernels() - before} kernels compiled"
    )


def on_both(model: torch.nn.Module) -> dict[str, torch.nn.Module]:
    return {device: copy.deepcopy(model).eval().to(device) for device in DEVICES}


def generation() -> None:
    name = "distilbert/distilgpt2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    models = on_both(transformers.AutoModelForCausalLM.from_pretrained(name))

    def run(device: str, case: int) -> object:
        inputs = tokenizer(PROMPTS[case], return_tensors="pt").to(device)
        options = {"max_new_tokens": 50, "min_new_tokens": 50, "pad_token_id": 0}
        return models[device].generate(**inputs, **options).tolist()

    compare("DistilGPT2, 50 tokens for a third prompt", run, 2, [2])


def random_lengths() -> None:
    models = on_both(transformers.BertForSequenceClassification(transformers.BertConfig()))
    batches = [torch.randint(30000, (2, length)) for length in torch.randint(8, 129, (100,))]

    def run(device: str, case: int) -> object:
        return models[device](batches[case].to(device)).logits.cpu()

    compare("BERT-base, batches 11 to 100 of random lengths", run, 10, range(10, 100))


def tiny_graphs() -> None:
    inputs = {device: torch.ones(8).to(device) for device in DEVICES}

    def run(device: str, case: int) -> object:
        return [(inputs[device] * step + 1).sum().item() for step in range(1000)]

    compare("1,000 graphs of three ops, each read", run, 1, [1])


if __name__ == "__main__":
    torch.manual_seed(0)
    with torch.no_grad():
        tiny_graphs()
        generation()
        random_lengths()
