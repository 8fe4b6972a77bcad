"""ResNet-50, for `lazuli bench`."""

import torch
from sizes import pick
from torchvision.models.resnet import Bottleneck, ResNet


def get_module():
    model = ResNet(Bottleneck, pick([3, 4, 6, 3], [1, 1, 1, 1]), zero_init_residual=True)
    return model, torch.randn(pick((64, 3, 224, 224), (4, 3, 64, 64)))
