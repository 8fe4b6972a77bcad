"""A tiny model with random weights, and its inputs at three sizes."""

from dataclasses import dataclass

import torch
from torch import nn
from torch.utils._pytree import tree_leaves

BATCHES = 2, 3, 5
MANY_CONVOLUTIONS = 12


class Results(nn.Module):
    """Takes only tensors, and gives the floats among the results."""

    def __init__(self, model, call):
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs):
        found = tree_leaves(self.call(self.model, *inputs))
        return tuple(x for x in found if torch.is_tensor(x) and x.is_floating_point())


@dataclass
class Specimen:
    model: Results
    calls: list[tuple[torch.Tensor, ...]]

    def changing_dims(self):
        """For each input."""
        return [
            [dim for dim in range(same[0].dim()) if len({x.shape[dim] for x in same}) > 1]
            for same in zip(*self.calls, strict=True)
        ]

    def quick_to_trace(self):
        """PyTorch takes up to a minute to trace a deep network for images of every size."""
        if sum(isinstance(each, nn.Conv2d) for each in self.model.modules()) < MANY_CONVOLUTIONS:
            return self
        if any(x.dim() != 4 for x in self.calls[0]):
            return self
        calls = [tuple(torch.randn(n, *x.shape[1:]) for x in self.calls[0]) for n in BATCHES]
        return Specimen(self.model, calls)


def specimen_of(model, calls, call=lambda model, *inputs: model(*inputs)):
    _stop_chance(model)
    _wake_zeros(model)
    specimen = Specimen(Results(model, call), calls)
    _calibrate(specimen)
    return specimen


def images(sides, channels=3):
    return [(torch.randn(n, channels, side, side),) for n, side in zip(BATCHES, sides, strict=True)]


def _stop_chance(model):
    """Lazuli draws other numbers than eager."""
    for module in model.modules():
        name = type(module).__name__
        for setting in ("p", "drop_prob", "drop_rate", "dropout", "attention_dropout"):
            is_rate = setting != "p" or "Drop" in name or "Stochastic" in name
            if is_rate and isinstance(vars(module).get(setting), float):
                setattr(module, setting, 0.0)


@torch.no_grad()
def _wake_zeros(model):
    """A weight that starts at zero, or all but, would hide the layers behind it."""
    for weight in model.parameters():
        if weight.is_floating_point() and weight.numel() and weight.abs().max() < 1e-4:
            weight.normal_(0, 0.1)


@torch.no_grad()
def _calibrate(specimen):
    """With the statistics that batch norms start from, the signal fades in inference."""
    norms = [m for m in specimen.model.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)]
    for norm in norms:
        norm.momentum = 0.9
    if norms:
        specimen.model.train()(*specimen.calls[-1])


def without_repeats(model):
    """Drops each block that is built just like an earlier one of its sequence."""

    def structure(block):
        return [
            (
                type(part),
                [(name, x) for name, x in vars(part).items() if isinstance(x, int | tuple | str)],
                [weight.shape for weight in part.parameters(recurse=False)],
            )
            for part in block.modules()
        ]

    for sequence in [each for each in model.modules() if isinstance(each, nn.Sequential)]:
        seen = []
        for name, block in list(sequence.named_children()):
            if structure(block) in seen and any(block.children()):
                delattr(sequence, name)
            seen.append(structure(block))
    return model
