"""The ways in which users quantize a model with torchao."""

import torch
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


def quantized(model, scheme):
    ao.quantize_(model.eval(), CONFIGS[scheme])
    return model


def relative_error(found, expected):
    return float((found.double() - expected.double()).norm() / expected.double().norm())
