import lazuli
import pytest
import torch
from samples import sample
from view_chains import SHAPE, random_chain


@pytest.mark.parametrize("seed", range(40))
def test_chains_of_views_and_writes(check, seed):
    chain = random_chain(seed, lazuli.mark_step)
    check(lambda x: [((y * 1).flatten(), y.storage_offset()) for y in chain(x)], sample(*SHAPE))


def test_a_regular_window_does_not_gather():
    x = sample(4, 6).to("lazy")
    (x.as_strided((3, 2), (1, 12), 7) + 1).cpu()
    assert "as_strided" not in str(lazuli.last_graph())


def test_reinterpreting_the_dtype(check):
    def program(x):
        doubled = x * 2
        doubled.view(torch.uint8)[0, 3] = 64
        return doubled.view(torch.int32) + 1, doubled

    check(program, sample(3, 4))


@pytest.mark.parametrize(
    "copy",
    [
        lambda x: x.t().contiguous(),
        lambda x: x.t().contiguous() + 1,
        lambda x: x[1:].clone(),
        lambda x: x.repeat_interleave(2, 0),
    ],
    ids=["transposed", "computed", "sliced", "repeated"],
)
def test_a_window_on_a_copy_sees_the_copys_storage(check, copy):
    def program(x):
        written, window = copy(x), ((2, 2), (1, 3))
        written.as_strided((2, 2), (3, 2)).neg_()
        return [
            written,
            copy(x).view(-1).unfold(0, 3, 2) * 1,
            torch.as_strided_copy(copy(x), *window),
            torch.as_strided_scatter(copy(x), x[:2, :2] * 5, *window),
        ]

    check(program, sample(3, 4))


def test_resize_and_set(check):
    def program(x):
        grown = (x + 1).resize_(9)
        grown[6:] = 5
        return grown, x.new_empty(0).set_(x).mul_(3)

    check(program, sample(2, 3))


def test_copies_to_and_from_strided_host_tensors(check):
    def program(x):
        host = torch.zeros(6, 4, dtype=torch.float64)
        host[::2].copy_((x + 1).t()[:3])
        x[1:, 2] = torch.arange(3)
        return host, x * 1

    check(program, sample(4, 6))
