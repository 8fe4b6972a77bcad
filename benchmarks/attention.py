"""How near the attention kernel comes to the machine's limit of arithmetic."""

import statistics

import lazuli
import torch
import torch.nn.functional as F

ROUNDS, HEADS, WIDTH = 30, 6, 64


def share_of_limit(tensors: list[torch.Tensor]) -> float:
    with lazuli.profile() as profile:
        result = F.scaled_dot_product_attention(*tensors)
    del result
    return profile.kernels[0].share


for positions in 1500, 4096:
    tensors = [torch.randn(1, HEADS, positions, WIDTH).to("lazy") for _ in range(3)]
    shares = [share_of_limit(tensors) for _ in range(ROUNDS)]
    print(
        f"{positions} positions: {max(shares):.0%} at best, median {statistics.median(shares):.0%}"
    )
