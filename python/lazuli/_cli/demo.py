"""Trains a ResNet-18 and a BERT classifier on generated data, eagerly and on the lazy device."""

import copy
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import torch
import torch._lazy.metrics
import transformers
from rich.console import Console
from rich.progress import track
from rich.table import Table
from torch import Tensor, nn

import lazuli

_CLASSES = 4
_DEVICES = {"eager": "cpu", "lazy": "lazy"}


@dataclass(frozen=True)
class _Task:
    name: str
    model: nn.Module
    optimizer: Callable[[Iterator[nn.Parameter]], torch.optim.Optimizer]
    batches: list[tuple[Tensor, Tensor]]


@dataclass
class _History:
    losses: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)


def _images(steps: int) -> _Task:
    """Each class is one pattern under noise."""
    config = transformers.ResNetConfig(
        layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=_CLASSES
    )
    patterns = torch.randn(_CLASSES, 3, 96, 96)
    labels = torch.randint(_CLASSES, (steps, 16))
    return _Task(
        "ResNet-18",
        transformers.ResNetForImageClassification(config),
        lambda weights: torch.optim.SGD(weights, lr=2e-3, momentum=0.9),
        [(patterns[row] + torch.randn(len(row), 3, 96, 96), row) for row in labels],
    )


def _sentences(steps: int) -> _Task:
    """Each class has twenty words of its own."""
    config = transformers.BertConfig(
        hidden_size=256,
        num_hidden_layers=4,
        num_attention_heads=4,
        intermediate_size=1024,
        num_labels=_CLASSES,
    )
    labels = torch.randint(_CLASSES, (steps, 16))
    return _Task(
        "BERT, 4 layers",
        transformers.BertForSequenceClassification(config),
        lambda weights: torch.optim.AdamW(weights, lr=1e-4),
        [(torch.randint(1, 21, (len(row), 64)) + 20 * row[:, None], row) for row in labels],
    )


def _train(task: _Task, label: str, console: Console) -> _History:
    device, history = _DEVICES[label], _History()
    model = copy.deepcopy(task.model).to(device)
    optimizer = task.optimizer(model.parameters())
    for inputs, labels in track(task.batches, f"{task.name}, {label}", console=console):
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs.to(device)).logits, labels.to(device))
        loss.backward()
        optimizer.step()
        history.losses.append(loss.item())
        history.seconds.append(time.perf_counter() - start)
    return history


def _curve(losses: list[float], highest: float) -> str:
    bars, stride = "▁▂▃▄▅▆▇█", len(losses) // 32 + 1
    return "".join(bars[round(loss / highest * (len(bars) - 1))] for loss in losses[::stride])


def _table(name: str, histories: dict[str, _History]) -> Table:
    table = Table("", "loss curve", "loss", "first step", "median step", title=name)
    highest = max(max(history.losses) for history in histories.values())
    for label, history in histories.items():
        table.add_row(
            label,
            _curve(history.losses, highest),
            f"{history.losses[0]:.2f} → {history.losses[-1]:.2f}",
            f"{history.seconds[0]:.1f} s",
            f"{1e3 * statistics.median(history.seconds):.0f} ms",
        )
    return table


def run(steps: int) -> None:
    console = Console()
    torch.manual_seed(0)
    for task in _images(steps), _sentences(steps):
        torch._lazy.metrics.reset()
        console.print(_table(task.name, {name: _train(task, name, console) for name in _DEVICES}))
        console.print(lazuli.report(), end="\n\n", markup=False, highlight=False)
