"""A UNet, a diffusion transformer and a VAE from diffusers."""

import diffusers
import torch

from zoo.specimen import BATCHES, images, specimen_of

BLOCKS = {"block_out_channels": (16, 32), "layers_per_block": 1, "norm_num_groups": 4}


def unet():
    model = diffusers.UNet2DConditionModel(
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        cross_attention_dim=16,
        attention_head_dim=2,
        **BLOCKS,
    )
    calls = [
        (x, torch.randint(1000, (n,)), torch.randn(n, n + 4, 16))
        for n, (x,) in zip(BATCHES, images((8, 12, 20), channels=4), strict=True)
    ]
    return specimen_of(model, calls, lambda model, *inputs: model(*inputs).sample)


def transformer():
    model = diffusers.DiTTransformer2DModel(2, 8, num_layers=2, sample_size=8)
    calls = [
        (x, torch.randint(1000, (n,)), torch.randint(1000, (n,)))
        for n, (x,) in zip(BATCHES, images((8, 8, 8), channels=4), strict=True)
    ]
    for module in model.modules():
        if hasattr(module, "dropout_prob"):
            module.dropout_prob = 0
    return specimen_of(model, calls, lambda model, *inputs: model(*inputs).sample)


def vae():
    model = diffusers.AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 2,
        up_block_types=("UpDecoderBlock2D",) * 2,
        **BLOCKS,
    )
    return specimen_of(model, images((8, 12, 20)), lambda model, x: model(x).sample)


MAKERS = {"unet": unet, "dit": transformer, "vae": vae}
