"""The ways in which users quantize a model with torchao, and a network to try them on."""

import timm
import torch
import torch.nn.functional as F
from hub import reachable
from matplotlib.cbook import get_sample_data
from matplotlib.image import imread
from torch import nn
from torchao import quantization as ao
from torchao.quantization.granularity import PerAxis, PerGroup, PerTensor

ASYMMETRIC = ao.MappingType.ASYMMETRIC

CONFIGS = {
    "int8 weights": ao.Int8WeightOnlyConfig(),
    "int8 weights by groups": ao.IntxWeightOnlyConfig(torch.int8, PerGroup(32)),
    "int4 weights": ao.IntxWeightOnlyConfig(torch.int4, PerGroup(32)),
    "asymmetric int4 weights": ao.IntxWeightOnlyConfig(torch.int4, PerGroup(16), ASYMMETRIC),
    "dynamic int8": ao.Int8DynamicActivationInt8WeightConfig(),
    "dynamic int8 by tensor": ao.Int8DynamicActivationInt8WeightConfig(granularity=PerTensor()),
    "asymmetric dynamic int8": ao.Int8DynamicActivationInt8WeightConfig(
        act_mapping_type=ASYMMETRIC
    ),
    "dynamic int8 by groups": ao.Int8DynamicActivationIntxWeightConfig(torch.int8),
    "dynamic int4": ao.Int8DynamicActivationIntxWeightConfig(torch.int4),
    "dynamic int4 by rows": ao.Int8DynamicActivationIntxWeightConfig(
        torch.int4, PerAxis(0), ASYMMETRIC
    ),
}


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.norm = nn.Conv2d(3, 16, 3, 2, 1), nn.BatchNorm2d(16)
        self.depthwise, self.mix = nn.Conv2d(16, 16, 3, 1, 1, groups=16), nn.Conv2d(16, 16, 1)
        self.head = nn.Linear(16, 10)

    def forward(self, x):
        x = F.max_pool2d(self.norm(self.stem(x)).relu(), 2)
        x = F.relu(self.mix(F.hardtanh(self.depthwise(x), 0, 6)) + x)
        return self.head(x.mean((2, 3)))


def quantized(model, scheme):
    ao.quantize_(model.eval(), CONFIGS[scheme])
    return model


def pretrained_resnet():
    return timm.create_model(f"hf-hub:{reachable('timm/resnet18.a1_in1k')}", pretrained=True).eval()


def photographs():
    """Two crops of the one that comes with matplotlib."""
    pixels = torch.tensor(imread(get_sample_data("grace_hopper.jpg"))).permute(2, 0, 1) / 64 - 2
    return torch.stack([pixels[:, 0:448:2, 0:448:2], pixels[:, 300:524, 150:374]])


def relative_error(found, expected):
    return float((found.double() - expected.double()).norm() / expected.double().norm())
