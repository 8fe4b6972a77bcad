"""A tensor that grows by `cat` on the lazy device costs its new part."""

import lazuli
import pytest
import torch
import torch.nn.functional as F
from samples import sample


def row(count=1):
    return sample(2, 3, count, 32)


def grown(device, steps=6):
    """Long enough for its length to be a symbol."""
    torch.manual_seed(0)
    cache = row(200).to(device)
    for _ in range(steps):
        cache = torch.cat([cache, row().to(device)], 2)
        lazuli.mark_step()
    return cache


def assert_as_in_eager(scenario):
    found, expected = ([x.cpu() for x in scenario(grown(d), d)] for d in ("lazy", "cpu"))
    torch.testing.assert_close(found, expected)


def test_only_the_row_is_written():
    cache = grown("lazy")
    with lazuli.profile() as profile:
        cache = torch.cat([cache, row().to("lazy")], 2)
    assert 0 < sum(kernel.bytes for kernel in profile.kernels) <= 2 * row().nbytes


def test_attention_reads_it_while_it_outgrows_its_room():
    def scenario(cache, device):
        for count in [1, 3] * 60:
            cache = torch.cat([cache, row(count).to(device)], 2)
            yield F.scaled_dot_product_attention(row().to(device), cache, cache)
        yield cache

    assert_as_in_eager(scenario)


def test_two_continuations_of_one_prefix():
    def scenario(prefix, device):
        branches = [prefix] * 3
        for step in range(9):
            branches[step % 3] = torch.cat([branches[step % 3], row().to(device)], 2)
            lazuli.mark_step()
        return [prefix, *branches]

    assert_as_in_eager(scenario)


BETWEEN = {
    "write": lambda cache: cache.mul_(2),
    "write-a-row": lambda cache: cache[:, :, 5].zero_()._base,
    "reorder": lambda cache: cache.flip(0),
    "crop": lambda cache: cache[:, :, :-2],
    "other-shape": lambda cache: cache.view(3, 2, -1, 32).transpose(0, 1),
}


@pytest.mark.parametrize("name", BETWEEN)
def test_a_change_between_two_steps(name):
    def scenario(cache, device):
        versions = []
        for _ in range(4):
            versions.append(cache)
            cache = torch.cat([cache, row().to(device)], 2)
            lazuli.mark_step()
            cache = BETWEEN[name](cache)
            lazuli.mark_step()
        return [*versions, cache]

    assert_as_in_eager(scenario)


def test_a_failed_step_leaves_it_whole():
    def scenario(cache, device):
        table = row(4).to(device)
        for index in 0, 1, 2, 9, 3, 0:
            try:
                longer = torch.cat([cache, table[:, :, torch.tensor([index]).to(device)]], 2)
                lazuli.mark_step()
                cache = longer
            except IndexError:
                yield cache
        yield cache

    assert_as_in_eager(scenario)
