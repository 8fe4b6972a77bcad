"""Times the CPU backend beside eager, at 1, 4 and 16 threads."""

import copy
import os
import time

import lazuli  # noqa: F401
import torch
import torchvision
import transformers


def milliseconds(model, inputs):
    times = []
    for _ in range(5):
        begin = time.perf_counter()
        model(inputs)[0].cpu()
        times.append(time.perf_counter() - begin)
    return 1e3 * min(times)


@torch.no_grad()
def main():
    bert = transformers.BertForSequenceClassification(transformers.BertConfig())
    cases = {
        "BERT-base": (bert, torch.randint(30000, (1, 128))),
        "ResNet-50": (torchvision.models.resnet50(), torch.randn(1, 3, 224, 224)),
    }
    print("| Model | Threads | Eager, ms | Lazuli, ms |\n| --- | --- | --- | --- |")
    for name, (model, inputs) in cases.items():
        sides = [(copy.deepcopy(model).eval().to(at), inputs.to(at)) for at in ("cpu", "lazy")]
        for count in sorted({min(each, len(os.sched_getaffinity(0))) for each in (1, 4, 16)}):
            torch.set_num_threads(count)
            eager, ours = (milliseconds(*side) for side in sides)
            print(f"| {name} | {count} | {eager:.1f} | {ours:.1f} |")


if __name__ == "__main__":
    main()
