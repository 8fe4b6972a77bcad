"""The matmuls of a mixture of experts."""

import pytest
import torch
import transformers.integrations.moe  # noqa: F401 (has a schema)
from samples import leaf, sample, with_gradients

ENDS = [[3, 3, 10, 13], [0, 0, 0, 13], [13, 13, 13, 13], [2, 4, 6, 8]]


def offsets(ends):
    return torch.tensor(ends, dtype=torch.int32)


@pytest.mark.parametrize("ends", ENDS, ids=str)
def test_groups_of_rows(check, ends):
    product = torch.ops.transformers.grouped_mm_fallback
    check(lambda x, w, at: product(x, w.mT, at), sample(13, 8), sample(4, 70, 8), offsets(ends))


@pytest.mark.parametrize("ends", ENDS[:3], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_gradients(check, front_end, ends, dtype):
    if dtype == torch.float32 and "lazy" not in front_end:
        pytest.skip("PyTorch traces this op in bfloat16 alone")
    program = with_gradients(lambda x, w, at: torch._grouped_mm(x, w, at))
    check(program, leaf(13, 8, dtype=dtype), leaf(4, 8, 16, dtype=dtype), offsets(ends))


def test_offsets_that_fall_are_refused():
    x, weights = sample(4, 4).to("lazy"), sample(2, 4, 4).to("lazy")
    with pytest.raises(RuntimeError, match="must not fall"):
        torch._grouped_mm(x, weights, offsets([3, 1]).to("lazy")).cpu()
