"""Builds small files with every kind of step into a folder, for `make fuzz-loader`."""

import sys
from pathlib import Path

import lazuli
import torch
import torch.nn.functional as F
import torchvision
from torch import nn
from torch.export import Dim
from torchao import quantization


class Trainer(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(2, 4, 3, 2)
        self.optimizer = torch.optim.SGD(self.parameters(), 0.1)

    def forward(self, x):
        self.optimizer.zero_grad()
        y = F.dropout(self.conv(x))
        F.scaled_dot_product_attention(y, y, y).sum().backward()
        self.optimizer.step()
        return y.detach()


def detecting(boxes, images):
    kept = boxes[torchvision.ops.nms(boxes, boxes[:, 0].cumsum(0), 0.5)]
    pooled = torchvision.ops.roi_align(images, [kept], 2)
    return pooled, torch.cond(images.sum() > 0, torch.sin, torch.neg, (images,))


def modules():
    layer = nn.Sequential(nn.Linear(64, 16), nn.ReLU())
    yield lazuli.export(layer, (torch.ones(2, 64),), dynamic_shapes=[{0: Dim("batch", max=9)}])
    quantization.quantize_(layer, quantization.Int8DynamicActivationIntxWeightConfig(torch.int4))
    yield lazuli.export(layer, (torch.ones(1, 64),))
    shapes = [{2: Dim.AUTO, 3: Dim.AUTO}]
    yield lazuli.export(nn.Conv2d(2, 4, 3, 2), (torch.ones(1, 2, 9, 11),), dynamic_shapes=shapes)
    steps = {
        str(n): lazuli.export(step, (torch.ones(n, 2, 9, 9),))
        for step in [Trainer()]
        for n in (1, 2)
    }
    yield lazuli.bundle(steps)
    yield lazuli.export(detecting, (torch.rand(6, 4), torch.ones(1, 2, 8, 8)))


if __name__ == "__main__":
    for number, module in enumerate(modules()):
        lazuli.build(module, Path(sys.argv[1], f"{number}.lazuli"))
