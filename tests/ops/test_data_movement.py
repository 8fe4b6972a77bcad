import pytest
import torch
import torch.nn.functional as F
from samples import leaf, sample, with_gradients
from view_chains import SHAPE, random_chain

MOVES = {
    "view": lambda x: x.view(6, 20),
    "reshape_of_permuted": lambda x: x.permute(2, 0, 1).reshape(8, 15),
    "slices": lambda x: x[1:, ::2, 1:-1],
    "select": lambda x: x[:, -2],
    "expand": lambda x: x[:, :1].expand(2, 4, 3, 6),
    "split": lambda x: x.split(2, dim=2)[1],
    "diagonal": lambda x: x.diagonal(1, 1, 2),
    "overlapping_windows": lambda x: x.as_strided((5, 4), (2, 1), 3),
    "unfold": lambda x: x.unfold(1, 3, 1),
    "roll": lambda x: x.roll((2, -7), (0, 2)) + x.roll(5),
    "flip": lambda x: x.flip(0, 2),
    "cat": lambda x: torch.cat([x, x[:, :2] * 2, x[:, :0]], 1),
    "stack": lambda x: torch.stack([x, x.exp()], -1),
    "repeat": lambda x: x.repeat(2, 1, 2, 1),
    "pad_and_crop": lambda x: F.pad(x, (2, -1, 0, 3), value=7),
    "slice_scatter": lambda x: x.slice_scatter(x[:, :3] * 2, 1, 0, 5, 2),
    "select_scatter": lambda x: x.select_scatter(x[0] * 2, 0, -1),
}
INDEXING = {
    "rows": lambda x, i: x[i],
    "negative": lambda x, i: x[:, -1 - i],
    "neighbours": lambda x, i: x[:, i[:, None], i],
    "apart": lambda x, i: x[i, :, i.flip(0)],
    "of_a_transpose": lambda x, i: x.permute(2, 1, 0)[:, i],
    "index_select": lambda x, i: x.index_select(2, i),
    "gather": lambda x, i: x.gather(1, i.expand(4, 2, 5)),
    "scatter_add": lambda x, i: x.scatter_add(2, i.expand(4, 5, 5), x[..., 1:].exp()),
    "scatter_value": lambda x, i: x.scatter(0, i.expand(1, 5, 5), 3.0),
    "index_add": lambda x, i: x.index_add(1, i, x * x, alpha=2),
    "index_copy": lambda x, i: x.index_copy(0, i[:2], x[:2] * 3),
    "index_fill": lambda x, i: x.index_fill(2, i, -1),
    "accumulating_put": lambda x, i: x.index_put((i,), x[0], accumulate=True),
    "put": lambda x, i: x.index_put((i[:2], i[1:3]), x[0, 0]),
}


@pytest.mark.parametrize("name", MOVES)
def test_moves(check, name):
    check(with_gradients(lambda x: MOVES[name](x) * 2), leaf(4, 5, 6))


@pytest.mark.parametrize("name", INDEXING)
def test_indexing(check, name):
    check(with_gradients(INDEXING[name]), leaf(4, 5, 6), torch.tensor([3, 0, 2, 3, 3]))


@pytest.mark.parametrize("options", [{}, {"padding_idx": 2}, {"scale_grad_by_freq": True}], ids=str)
def test_embedding(check, options):
    ids = torch.randint(6, (3, 11))
    check(with_gradients(lambda table, ids: F.embedding(ids, table, **options)), leaf(7, 40), ids)


def test_creation(check):
    def program(x):
        return (
            x.new_zeros(2, 3),
            x.new_full((2,), 7, dtype=torch.int16),
            torch.ones_like(x.t()),
            torch.arange(5, device=x.device),
            torch.arange(9, -3, -4, device=x.device),
            torch.arange(0.5, 2, 0.25, device=x.device),
            torch.tensor([[1, 2]], device=x.device) + 1,
            x.fill_(x[0, 1]),
        )

    check(program, sample(2, 3))


@pytest.mark.parametrize("seed", range(12))
def test_chains_of_views_and_writes(check, seed):
    chain = random_chain(seed)
    try:
        check(lambda x: [(alias * 1).flatten() for alias in chain(x)], sample(*SHAPE))
    except RuntimeError as error:
        if "was an as_strided() call" not in str(error):
            raise
        pytest.skip("PyTorch cannot trace a write through these windows")


@pytest.mark.parametrize("shape", [(2, 3, 1, 2, 3, 2, 2), (2, 3, 2, 2, 3, 1, 2, 3)], ids=str)
def test_ranks_above_six(check, shape):
    def program(x, y):
        turned = (x + y).permute(list(reversed(range(x.dim()))))
        padded = F.pad(x[1:, ::2], (1, 2)).flip(1, -1)
        return turned.exp(), x.sum((1, 4)), torch.cat([x, x * 2], 3), padded, x.amax(-1, True) * y

    check(program, sample(*shape), sample(3, 1, *shape[-3:])[:1])


def test_a_conversion_keeps_the_strides(check):
    check(lambda x, y: (x.t().half(), x.t()[::2].int(), y * 1), sample(3, 4), sample(3, 4).t())


@pytest.mark.parametrize("source", [torch.float32, torch.int64, torch.uint8])
@pytest.mark.parametrize("seen", [torch.int16, torch.int64, torch.uint8])
def test_a_view_in_a_dtype_of_another_width(check, source, seen):
    check(lambda x: (x * 5).view(seen) + 1, sample(3, 8, dtype=source))


def test_unfold_backward_broadcasts(check):
    check(lambda grad: torch.ops.aten.unfold_backward(grad, [2, 8], 1, 4, 2), torch.randn(1, 3, 4))
