"""The structure of what the CPU backend runs."""

import copy
import os
import subprocess
import sys
from pathlib import Path

import lazuli
import pytest
import torch
import torch._lazy.metrics
import torch.nn.functional as F
import torchvision
from counters import count
from samples import sample
from torch import nn


@pytest.fixture(autouse=True)
def two_threads(plan_for_threads):
    plan_for_threads(2)


def plan_of(program, *inputs):
    """The number of generated kernels and of library calls."""
    result = program(*(x.to("lazy") for x in inputs))
    torch._lazy.metrics.reset()
    lazuli.mark_step()
    del result
    return count("PlannedKernels"), count("PlannedLibraryCalls")


def test_elementwise_ops_and_views_are_one_kernel():
    assert plan_of(lambda a, b: (F.gelu(a.t() + b) * 2)[1:].relu(), sample(64, 32), sample(64)) == (
        1,
        0,
    )


def test_softmax_and_layer_norm_fuse_with_their_neighbours():
    assert plan_of(lambda x: (x * 2).softmax(-1) + 1, sample(8, 4, 100)) == (1, 0)
    assert plan_of(
        lambda x, w: F.layer_norm(x + x.exp(), (96,), w, w), sample(4, 8, 96), sample(96)
    ) == (1, 0)


def test_a_linear_layer_is_one_call():
    assert plan_of(F.linear, sample(2, 8, 16), sample(32, 16), sample(32)) == (0, 1)


def test_attention_is_one_call_and_copies_no_head():
    def program(x):
        heads = x.view(2, 16, 4, 8).transpose(1, 2)
        return F.scaled_dot_product_attention(heads, heads, heads).transpose(1, 2).reshape(32, 32)

    assert plan_of(program, sample(2, 16, 32)) == (0, 1)


def test_the_gradient_of_attention_is_one_call():
    heads = [sample(4, 6, 16, 8).to("lazy").requires_grad_() for _ in range(3)]
    result = F.scaled_dot_product_attention(*heads, dropout_p=0.25)
    lazuli.mark_step()
    assert plan_of(lambda grad: torch.autograd.grad(result, heads, grad), sample(4, 6, 16, 8)) == (
        0,
        1,
    )


def test_query_key_and_value_are_one_call():
    def program(x, *weights):
        return [F.linear(x, weight, weight[0]) for weight in weights]

    assert plan_of(program, sample(2, 8, 16), *(sample(16, 16) for _ in range(3))) == (0, 1)


def test_adamw_is_one_kernel_for_each_weight_and_works_in_place():
    weights = [nn.Parameter(sample(size, 100).to("lazy")) for size in (50, 70, 90)]
    optimizer = torch.optim.AdamW(weights)
    for _ in range(2):
        for weight in weights:
            weight.grad = sample(*weight.shape).to("lazy")
        torch._lazy.metrics.reset()
        optimizer.step()
    assert (count("PlannedKernels"), count("UpdatedInPlace")) == (3, 9)
    assert count("KernelCompile") <= 1


def convolutions():
    layers = [
        layer for _ in range(3) for layer in (nn.Conv2d(16, 16, 3), nn.BatchNorm2d(16), nn.ReLU())
    ]
    return nn.Sequential(*layers, nn.Flatten(2), nn.Linear(100, 64)).eval().requires_grad_(False)


def test_weights_are_packed_once_and_batch_norm_is_an_epilogue():
    model, prepared = convolutions()[:9].to("lazy"), []
    for _ in range(3):
        model(sample(2, 16, 16, 16).to("lazy")).cpu()
        prepared.append(count("PreparedWeights"))
    assert prepared == [9, 9, 9]  # for each layer a filter, a scale and a shift
    # A change of layout at each end, and the kernels that prepare a scale and a shift.
    assert (count("PlannedKernels"), count("PlannedEpilogues")) == (4, 2)


def test_resnet_is_its_convolutions_with_no_change_of_layout():
    model = torchvision.models.resnet18().eval().requires_grad_(False).to("lazy")
    for _ in range(2):
        with lazuli.profile() as profile:
            model(sample(1, 3, 224, 224).to("lazy")).cpu()
    calls = [kernel.calls for kernel in profile.kernels if not kernel.operations]
    # The input's change of layout, and the two poolings.
    assert (sum(calls), sum(kernel.calls for kernel in profile.kernels)) == (3, 24)


def test_gelu_and_a_residual_are_epilogues():
    def program(x, first, second):
        return F.linear(F.gelu(F.linear(x, first)), second) + x

    assert plan_of(program, sample(2, 8, 16), sample(64, 16), sample(16, 64)) == (0, 2)


def test_a_weights_gradient_needs_no_transposed_copy():
    def program(x, grad):
        weight = torch.ones(32, 16).to("lazy").requires_grad_()
        return torch.autograd.grad(F.linear(x, weight), weight, grad)

    assert plan_of(program, sample(8, 16), sample(8, 32)) == (0, 1)


def load_doubled(net):
    net.load_state_dict({key: value.cpu() * 2 for key, value in net.state_dict().items()})


WRITES = {
    "in_place": lambda net: net[0].weight.mul_(-2),
    "through_data": lambda net: net[10].weight.data[3].add_(1),
    "new_data": lambda net: setattr(net[10].weight, "data", net[10].weight.data * 3),
    "statistics": lambda net: net[4].running_var.add_(5),
    "state_dict": load_doubled,
}


@pytest.mark.parametrize("name", WRITES)
def test_a_changed_weight_shows_in_the_next_result(name):
    reference, x = convolutions(), sample(2, 16, 16, 16)
    model = copy.deepcopy(reference).to("lazy")
    for step in range(7):
        if step in (2, 5):
            WRITES[name](reference)
            WRITES[name](model)
            if step == 5:
                lazuli.mark_step()
        actual, expected = model(x.to("lazy")).cpu(), reference(x)
        assert (actual - expected).norm() <= 1e-5 * expected.norm()


def test_the_code_for_avx2():
    tests = Path(__file__).parents[1]
    ops = "lazy and not plain and (norm or softmax or unary or long or attention or indexing)"
    folders = [str(tests / "ops"), str(tests / "cpu" / "test_contractions.py")]
    command = [sys.executable, "-m", "pytest", "-q", *folders, "-k", f"1-threads or ({ops})"]
    done = subprocess.run(
        command, env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
