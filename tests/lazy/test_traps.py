"""Programs on which a backend for Lazy Tensor Core easily gives a wrong answer without an error."""

import copy

import lazuli
import pytest
import torch
import torch.distributed
import torch.nn.functional as F
from counters import compiles
from samples import sample
from torch import nn


def test_the_same_ops_wired_differently(check):
    def program(a, b):
        first = (a - b) * a
        lazuli.mark_step()
        return first, (a - b) * b

    check(program, sample(3), sample(3))


def test_contiguous_copies_a_transpose(check):
    check(
        lambda x: (x.t().is_contiguous(), x.t().contiguous().add_(1), x.contiguous().mul_(2)),
        sample(2, 3),
    )


def test_as_strided_reads_the_storage(check):
    def program(x):
        bases = x, x.t(), x[1:, 1:], x.t() + 1
        return [base.as_strided((2, 2), (1, 2)) * 1 for base in bases], x[1].storage_offset()

    check(program, sample(3, 4))


def test_a_view_stays_linked_across_steps(check):
    def program(x):
        flat = x.view(8)
        lazuli.mark_step()
        flat[5:].sub_(9)
        return x * 1

    check(program, sample(2, 4))


def test_a_result_may_overwrite_its_own_input(check):
    check(
        lambda x, y: (x.copy_(x.flip(1) - 2), y.add_(y.t().clone())), sample(3, 200), sample(40, 40)
    )


def test_a_clone_does_not_follow_an_update_in_place(check):
    def program(x):
        kept = x.clone()
        x.add_(1)
        lazuli.mark_step()
        return kept, x

    check(program, sample(5))


def test_batch_norm_updates_its_running_statistics(check):
    def program(x, mean, variance):
        F.batch_norm(x, mean, variance, training=True, momentum=0.3)
        return torch.native_batch_norm(x, None, None, mean, variance, False, 0.1, 1e-5)

    check(program, sample(4, 2, 3), torch.zeros(2), torch.ones(2))


def test_moving_a_model_keeps_ties_and_optimizers():
    reference = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5, bias=False))
    reference[1].weight = reference[0].weight
    model = copy.deepcopy(reference)
    for net, device in (reference, "cpu"), (model, "lazy"):
        optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
        net.to(device)
        net(torch.tensor([1, 4], device=device)).square().sum().backward()
        optimizer.step()
        net.to("cpu")
    assert model[1].weight is model[0].weight
    torch.testing.assert_close(model[0].weight, reference[0].weight)
    assert not torch.__future__.get_swap_module_params_on_conversion()


def test_inference_mode(check):
    def program(x, weight):
        with torch.inference_mode():
            return torch.matmul(x, weight.t()).relu_(), weight[1:].t() * 2

    check(program, sample(2, 5, 4), sample(3, 4).requires_grad_())


def test_attention_on_views_is_not_dropped(check):
    def program(x):
        heads = x.view(1, 4, 2, 8).transpose(1, 2)
        return heads.numel(), F.scaled_dot_product_attention(heads, heads, heads)

    check(program, sample(4, 16))


def test_a_scalar_that_changes_is_not_baked_in():
    reference, seen = sample(5), []
    weight = reference.to("lazy")
    for step in range(1, 7):
        for tensor in reference, weight:
            tensor.mul_(1 - 0.1 / step).add_(step)
        torch.testing.assert_close(weight.cpu(), reference)
        seen.append(compiles())
    assert seen[1] == seen[-1]


def test_the_two_zeros_are_different_scalars():
    x = torch.ones(2, device="lazy")
    assert [(x / zero).sum().item() for zero in (0.0, -0.0)] == [torch.inf, -torch.inf]


def test_another_default_dtype(fallbacks):
    torch.set_default_dtype(torch.float64)
    try:
        with pytest.warns(UserWarning, match="default dtype"):
            thirds = torch.arange(3, device="lazy") / 3
        torch.testing.assert_close(thirds.cpu(), torch.arange(3) / 3)
    finally:
        torch.set_default_dtype(torch.float32)
