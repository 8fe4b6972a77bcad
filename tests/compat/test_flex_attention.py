import contextlib

import lazuli
import pytest
import torch
from lazuli._compat import flex_attention as compat
from samples import sample
from torch._export.verifier import SpecViolationError
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without")


@pytest.mark.parametrize("way", ["compile", "linalg"])
def test_a_window_with_slopes_and_shared_heads(way):
    slopes = sample(4)
    window = create_block_mask(lambda b, h, i, j: (i > j) & (i - j < 5), None, None, 20, 20, "cpu")

    def attend(query, key, value):
        def sloped(score, batch, head, i, j):
            return score + (j - i) * slopes[head]

        return flex_attention(query, key, value, sloped, window, enable_gqa=True)

    inputs = sample(2, 4, 20, 16), sample(2, 2, 20, 16), sample(2, 2, 20, 16)
    if way == "compile":
        run = torch.compile(attend, backend="lazuli", fullgraph=True)
    else:
        run = lazuli.export(attend, inputs, target=way)
    torch.testing.assert_close(run(*inputs), attend(*inputs))


@pytest.mark.skipif(torch.__version__ >= "2.14", reason="only older releases need it")
def test_pytorch_still_cannot_export_its_own_dense_kernel(monkeypatch):
    monkeypatch.setattr(compat, "_NumbersAsOps", contextlib.nullcontext)
    torch.compiler.reset()
    with pytest.raises(SpecViolationError, match="constants dictionary"):
        lazuli.export(lambda x: flex_attention(x, x, x), (sample(1, 1, 4, 16),))
