"""Finds out what this PyTorch computes, where its releases differ."""

import torch


def fuses_resizing() -> bool:
    """Older releases do, and 2.15 does not. In a large image that moves a pixel by 1e-4."""
    stripes = torch.tensor([[[0, 1] * 3]], dtype=torch.float32, device="cpu")
    step = torch.tensor(6 / 17, dtype=torch.float32, device="cpu")
    centres = torch.arange(17, dtype=torch.float32, device="cpu") + 0.5
    resized = torch.ops.aten.upsample_linear1d(stripes, [17], False).flatten()
    # Up to the second stripe, a pixel's value is the place of its source.
    return not torch.equal(resized[1:4], (centres * step - 0.5)[1:4])


def wraps_bounds() -> bool:
    """For older releases, a bound of -1 is 255 in uint8."""
    return bool(torch.zeros(1, dtype=torch.uint8, device="cpu").clamp(min=-1))
