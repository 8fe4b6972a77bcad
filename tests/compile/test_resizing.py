"""Training through a resizing whose sizes are dynamic."""

import pytest
import torch
import torch.nn.functional as F
from samples import leaf


@pytest.mark.parametrize(
    ("rank", "mode", "antialias"),
    [
        (1, "linear", False),
        (1, "nearest-exact", False),
        (2, "bilinear", False),
        (2, "bicubic", False),
        (2, "bicubic", True),
        (3, "nearest", False),
        (3, "trilinear", False),
    ],
)
def test_gradients(rank, mode, antialias):
    def resize(x):
        return F.interpolate(x, [n + 3 for n in x.shape[2:]], mode=mode, antialias=antialias).sin()

    torch.compiler.reset()
    compiled = torch.compile(resize, backend="lazuli", dynamic=True, fullgraph=True)
    for side in 4, 7:
        x = leaf(2, 3, *range(side, side + rank))
        found, expected = (torch.autograd.grad(f(x).sum(), x) for f in (compiled, resize))
        torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
