"""A row that is written into a large tensor costs that row."""

import lazuli
import pytest
import torch
from samples import sample

SHAPE = 2, 4, 512, 32


def assign(cache, row, place):
    cache[:, :, 7] = row[:, :, 0]


def assign_twice(cache, row, place):
    cache[:, :, 7:8] = row
    cache[:, :, 9:10] = cache[:, :, 7:8] + cache[:, :, 9:10]


def shift(cache, row, place):
    cache[:, :, 1:4] = cache[:, :, 0:3].clone()


def copy_by_index(cache, row, place):
    cache.index_copy_(2, place, row)


def put_by_index(cache, row, place):
    cache[:, :, place] = row


def add_by_index(cache, row, place):
    cache.index_add_(2, place, row)


WRITES = [assign, assign_twice, shift, copy_by_index, put_by_index, add_by_index]


def prepare(way, function):
    device = "lazy" if way == "lazy" else "cpu"
    cache, row = sample(*SHAPE), sample(2, 4, 1, 32)
    expected = cache.clone()
    torch.compiler.reset()
    run = function if way == "lazy" else torch.compile(function, backend="lazuli")
    return run, expected, [x.to(device) for x in (cache, row, torch.tensor([7]))]


@pytest.mark.parametrize("way", ["lazy", "compile"])
@pytest.mark.parametrize("write", WRITES)
def test_a_write_touches_only_its_rows(way, write):
    run, expected, (cache, row, place) = prepare(way, write)
    with lazuli.profile() as profile:
        run(cache, row, place)
    write(expected, row.cpu(), place.cpu())
    assert torch.equal(cache.cpu(), expected)
    assert 0 < sum(kernel.bytes for kernel in profile.kernels) < cache.nbytes / 10


@pytest.mark.parametrize("way", ["lazy", "compile"])
@pytest.mark.parametrize("write", WRITES)
def test_a_later_failure_leaves_the_tensor_whole(way, write):
    def step(cache, row, place):
        write(cache, row, place)
        return row.flatten()[cache[0, 0, :10].abs().sum().long().view(1) + 10_000]

    run, expected, (cache, row, place) = prepare(way, step)
    with pytest.raises(IndexError):
        run(cache, row, place).cpu()
    # The lazy device stops where eager does. A compiled graph changes nothing if it fails.
    if way == "lazy":
        write(expected, row.cpu(), place.cpu())
    assert torch.equal(cache.cpu(), expected)
