import copy
import subprocess
import sys

import lazuli
import pytest
import torch
import torch.nn.functional as F
from counters import compiles, count
from export_models import MODELS, assert_near, logits_of
from torch import nn


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


def compiled(function, **options):
    return torch.compile(function, backend="lazuli", **options)


def test_the_backend_is_found_with_no_import():
    script = "import torch; print(torch.compile(lambda x: x + 1, backend='lazuli')(torch.ones(1)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "tensor([2.])\n"


@pytest.mark.parametrize("name", MODELS)
def test_models_infer_and_learn_as_one_graph(name):
    model, inputs = MODELS[name]()
    ours = copy.deepcopy(model)
    with torch.no_grad():
        assert_near(logits_of(compiled(ours, fullgraph=True), inputs), logits_of(model, inputs))
    logits_of(compiled(ours, fullgraph=True), inputs).square().mean().backward()
    logits_of(model, inputs).square().mean().backward()
    found, expected = ([weight.grad.flatten() for weight in x.parameters()] for x in (ours, model))
    assert_near(torch.cat(found), torch.cat(expected), 1e-3)


@pytest.mark.parametrize("foreach", [False, True])
@pytest.mark.parametrize("kind", [torch.optim.AdamW, torch.optim.SGD])
def test_a_compiled_optimizer_updates_in_place(kind, foreach):
    model, x = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Tanh()), torch.randn(5, 8)
    model[0].bias = None  # its gradient is rounding alone, which Adam would magnify
    ours = copy.deepcopy(model)
    addresses = [weight.data_ptr() for weight in ours.parameters()]
    for net, wrap in (model, lambda function: function), (ours, compiled):
        optimizer = kind(net.parameters(), lr=0.01, foreach=foreach)
        forward, step = wrap(net), wrap(optimizer.step)
        for _ in range(4):
            optimizer.zero_grad()
            F.mse_loss(forward(x), x).backward()
            step()
    torch.testing.assert_close(ours.state_dict(), model.state_dict())
    assert addresses == [weight.data_ptr() for weight in ours.parameters()]


def test_symbolic_sizes_stop_compiling():
    def program(x):
        return (x @ x.t()).softmax(1).flatten()[1:] * x.shape[0]

    function = compiled(program, dynamic=True)
    for rows in range(3, 20):
        x = torch.randn(rows, 32)
        torch.testing.assert_close(function(x), program(x))
        if rows == 8:
            before = compiles()
    assert compiles() == before


def test_inputs_with_gaps_are_read_and_written_where_they_are():
    def program(x, y):
        x.mul_(2)
        return x + y, x.t()

    base, y = torch.randn(6, 8), torch.randn(4).expand(3, 4)
    ours = base.clone()
    found = compiled(program)(ours[1:4, ::2], y)
    torch.testing.assert_close((found, ours), (program(base[1:4, ::2], y), base))
    assert found[1].data_ptr() == ours[1].data_ptr()


def test_attention_with_dropout_is_compiled():
    x = torch.randn(2, 2, 16, 8, requires_grad=True)
    function = compiled(lambda x: F.scaled_dot_product_attention(x, x, x, dropout_p=0.5))
    function(x).sum().backward()
    assert not torch.equal(function(x), function(x))
    assert count("lazy::keyed_attention") and x.grad.isfinite().all()


def test_attentions_gradients_have_eagers_strides():
    tensors = [torch.randn(2, 3, 6, 8, requires_grad=True) for _ in range(3)]
    found, expected = (
        torch.autograd.grad(attend(*tensors).sin().sum(), tensors)
        for attend in (compiled(F.scaled_dot_product_attention), F.scaled_dot_product_attention)
    )
    torch.testing.assert_close(found, expected, check_stride=True)


def test_a_fallback_is_right_and_counted(fallbacks):
    def program(x):
        return torch.linalg.inv(x + 3 * torch.eye(3)).relu()

    x = torch.randn(3, 3)
    with pytest.warns(UserWarning, match="linalg_inv_ex"):
        torch.testing.assert_close(compiled(program)(x), program(x))
    assert (count("aten::linalg_inv_ex"), count("lazy::relu")) == (1, 1)


def test_the_report_lists_graph_breaks():
    def program(x):
        print(end="")
        return x + 1

    compiled(lambda x: program(x * 2))(torch.ones(2))
    assert "test_compile.py:" in lazuli.report().partition("Graph breaks")[2]


def test_a_bad_index_leaves_the_inputs_as_they_were():
    function, x = compiled(lambda x, at: x.add_(1)[at]), torch.zeros(4)
    with pytest.raises(IndexError):
        function(x, torch.tensor([7]))
    assert function(x, torch.tensor([3])).tolist() == [1]


def test_weights_that_learn_are_not_kept_packed():
    model = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 256))
    compiled(model)(torch.randn(8, 256)).sum().backward()
    assert count("PreparedWeights") == 0


def test_a_graph_that_is_kept_for_a_second_backward_keeps_what_it_saved():
    x = torch.randn(512, 256, requires_grad=True)

    def program(x):
        return ((x @ x.t()).tanh() @ x).square().sum()

    (expected,) = torch.autograd.grad(program(x), x)
    with torch._functorch.config.patch(donated_buffer=False):
        loss = compiled(program)(x)
        for _ in range(2):
            assert_near(torch.autograd.grad(loss, x, retain_graph=True)[0], expected)


def test_backward_recomputes_what_follows_a_batch_norm():
    model = nn.Sequential(nn.Conv2d(4, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 2, 3))
    twin, x, saved = copy.deepcopy(model), torch.randn(2, 4, 9, 9), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        compiled(model)(x).square().sum().backward()
    twin(x).square().sum().backward()
    assert [t.shape for t in saved].count((2, 8, 7, 7)) == 1
    assert_near(model[0].weight.grad, twin[0].weight.grad)
    assert_near(model[3].weight.grad, twin[3].weight.grad)


@torch.no_grad()
def test_a_packed_filter_still_serves_an_image_that_is_not_finite():
    layer, x = nn.Conv2d(64, 64, 3), torch.randn(2, 64, 40, 40)
    run = compiled(layer)
    assert_near(run(x), layer(x))
    x[1, 5, 17, 22] = torch.nan
    torch.testing.assert_close(run(x), layer(x), equal_nan=True)


@pytest.mark.parametrize("keywords", [{"mode": "reduce-overhead"}, {"options": {"freezing": True}}])
def test_what_tunes_inductor_is_ignored(keywords):
    assert compiled(lambda x: x * 3, **keywords)(torch.ones(())) == 3


def test_a_hook_that_comes_later_sees_saved_images_with_eagers_strides():
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3))
    run, x = compiled(model), torch.randn(2, 3, 8, 8)
    expected = torch.autograd.grad(model(x).sum(), model[0].weight)
    run(x).sum().backward()
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: (t.view(-1).clone(), t.shape), lambda kept: kept[0].view(kept[1])
    ):
        loss = run(x).sum()
    torch.testing.assert_close(torch.autograd.grad(loss, model[0].weight), expected)
