"""How a step's time grows with the layers of a model, and shrinks with threads."""

import statistics
import time

import lazuli
import torch
import torchvision
import transformers
from lazuli import _C

ROUNDS = 9


def seconds_to_trace_and_plan(layers: int) -> float:
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 2}
    config = transformers.BertConfig(num_hidden_layers=layers, vocab_size=100, **sizes)
    model = transformers.BertForSequenceClassification(config).to("lazy")
    tokens = torch.randint(100, (2, 16)).to("lazy")
    _C.forget_graphs()  # but not the kernels
    with lazuli.profile() as profile:
        model(tokens).logits.sum().backward()
    return profile.phases["tracing and Python"] + profile.phases["planning and compiling"]


def depth() -> None:
    seconds_to_trace_and_plan(4)
    ratios = [seconds_to_trace_and_plan(40) / seconds_to_trace_and_plan(4) for _ in range(ROUNDS)]
    print(f"40 layers take {statistics.median(ratios):.1f} times as long to trace and plan as 4")


@torch.no_grad()
def threads(name: str, model: torch.nn.Module, inputs: torch.Tensor) -> None:
    model = model.eval().to("lazy")

    def measure(count: int) -> tuple[float, float]:
        torch.set_num_threads(count)
        times = []
        for _ in range(3):
            start = time.perf_counter()
            model(inputs.to("lazy"))[0].cpu()
            times.append(time.perf_counter() - start)
        return 1 / min(times), _C.measure_limits()[0]

    rounds = [(measure(1), measure(2)) for _ in range(ROUNDS)]
    ours, limit = (statistics.median(two[i] / one[i] for one, two in rounds) for i in range(2))
    print(f"{name}: two threads are {ours:.2f} times as fast as one; multiply-adds, {limit:.2f}")


if __name__ == "__main__":
    depth()
    bert = transformers.BertForSequenceClassification(transformers.BertConfig())
    threads("BERT-base", bert, torch.randint(30000, (1, 128)))
    threads("ResNet-50", torchvision.models.resnet50(), torch.randn(1, 3, 224, 224))
