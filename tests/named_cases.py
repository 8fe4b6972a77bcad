"""Layers for which a target has an op of its own, each with its input's shape."""

import torch
import torch.nn.functional as F
from torch import nn

IMAGE = 2, 4, 9, 11


def resize(**options):
    return lambda x: F.interpolate(x, **options)


def average(*window, **options):
    return lambda x: F.avg_pool2d(x, *window, **options)


POOLING = {"linalg": "pooling_nchw_sum", "tosa": "avg_pool2d", "stablehlo": "reduce_window"}
MAXIMA = {"linalg": "pooling_nchw_max", "tosa": "max_pool2d", "stablehlo": "reduce_window"}
TRANSPOSED = {"tosa": "transpose_conv2d", "stablehlo": "convolution"}
RESIZE = {"tosa": "resize"}

# The layer, its input's shape, and its op by target.
CASES = {
    "average": (average(2), IMAGE, POOLING),
    "average of the padding too": (average(3, 2, 1), IMAGE, POOLING),
    "average without the padding": (average(3, 2, 1, count_include_pad=False), IMAGE, POOLING),
    "average in ceil mode": (average((4, 3), 3, 1, ceil_mode=True), IMAGE, POOLING),
    "average without a batch": (average(3, 1), IMAGE[1:], POOLING),
    "adaptive average": (nn.AdaptiveAvgPool2d((3, 1)), IMAGE, POOLING),
    "maxima": (nn.MaxPool2d(3, 2, 1), IMAGE, MAXIMA),
    "maxima in ceil mode": (nn.MaxPool2d(2, ceil_mode=True), IMAGE, MAXIMA),
    "maxima of a row": (nn.MaxPool1d(3, 2), IMAGE[1:], MAXIMA),
    "dilated maxima": (nn.MaxPool2d(2, 1, 1, 2), IMAGE, MAXIMA | {"tosa": "reduce_max"}),
    "row": (nn.Conv1d(4, 6, 3, 2, 1), IMAGE[:3], {"linalg": "conv_1d", "tosa": "conv2d"}),
    "volume": (nn.Conv3d(4, 6, 2), (*IMAGE, 3), {"linalg": "conv_3d", "tosa": "conv3d"}),
    "groups": (nn.Conv2d(4, 6, 3, groups=2), IMAGE, {"linalg": "conv_2d_ngchw", "tosa": "conv2d"}),
    "depthwise": (
        nn.Conv2d(4, 4, (3, 2), 2, 1, groups=4),
        IMAGE,
        {"linalg": "depthwise_conv_2d", "tosa": "depthwise_conv2d"},
    ),
    "depthwise row": (
        nn.Conv1d(4, 4, 3, dilation=2, groups=4),
        IMAGE[:3],
        {"linalg": "depthwise_conv_1d", "tosa": "depthwise_conv2d"},
    ),
    "depthwise, doubled": (nn.Conv2d(4, 8, 3, groups=4), IMAGE, {"tosa": "depthwise_conv2d"}),
    "transposed": (nn.ConvTranspose2d(4, 3, 4, 2, 1), IMAGE, TRANSPOSED),
    "transposed, uneven": (nn.ConvTranspose2d(4, 3, (3, 2), (2, 3), (1, 0), 1), IMAGE, TRANSPOSED),
    "transposed, no stride": (nn.ConvTranspose2d(4, 3, 3, padding=2), IMAGE, TRANSPOSED),
    "transposed row": (nn.ConvTranspose1d(4, 3, 5, 3, 2), IMAGE[:3], TRANSPOSED),
    "transposed groups": (nn.ConvTranspose2d(4, 6, 3, 2, 3, 1, 2, dilation=2), IMAGE, {}),
    "nearest": (resize(scale_factor=2), IMAGE, RESIZE),
    "nearest, smaller": (resize(scale_factor=(0.5, 1.5)), IMAGE, RESIZE),
    "nearest exact": (resize(size=(18, 5), mode="nearest-exact"), IMAGE, RESIZE),
    "bilinear": (resize(size=(20, 7), mode="bilinear"), IMAGE, RESIZE),
    "corners": (resize(scale_factor=2, mode="bilinear", align_corners=True), IMAGE, RESIZE),
    "linear": (resize(scale_factor=2.5, mode="linear"), IMAGE[:3], RESIZE),
    "sigmoid": (nn.SiLU(), IMAGE, {"tosa": "sigmoid", "stablehlo": "logistic"}),
    "softmax": (nn.Softmax(1), IMAGE, {"linalg": "softmax"}),
    "argmax": (lambda x: x.argmax(2), IMAGE, {"tosa": "argmax"}),
    "argmin of all": (torch.argmin, IMAGE, {"tosa": "argmax"}),
    "clamp": (nn.ReLU6(), IMAGE, {"tosa": "clamp"}),
    "crossed bounds": (lambda x: x.clamp(1, -1), IMAGE, {"tosa": "clamp"}),
}
