import inspect

import lazuli
import pytest
import torch
import torch.nn.functional as F
from lazuli._modules.module import TARGETS
from tosa_checks import assert_valid_tosa

each_target = pytest.mark.parametrize("target", TARGETS)


@each_target
def test_cond(target):
    def program(x):
        return torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x * 2, (x,)) + 1

    module = lazuli.export(program, (torch.rand(3, 4),), target=target)
    for x in torch.rand(3, 4), -torch.rand(3, 4):
        torch.testing.assert_close(module(x), program(x))
    if target == "tosa":
        assert_valid_tosa(module)


@each_target
def test_keywords_and_several_results(target):
    x, y = torch.randn(2, 3)
    module = lazuli.export(
        lambda x, *, y, scale: (x + y, {"b": x * scale}), (x,), {"y": y, "scale": 3}, target
    )
    torch.testing.assert_close(module(x, y), (x + y, x * 3))


@each_target
def test_each_call_draws_a_key_from_the_seed(target):
    x = torch.ones(20_000)
    module = lazuli.export(lambda x: F.dropout(x, 0.25), (x,), target=target)
    torch.manual_seed(1)
    first, second = module(x), module(x)
    torch.manual_seed(1)
    assert torch.equal(module(x), first)
    assert not torch.equal(first, second)
    assert (first == 0).float().mean() == pytest.approx(0.25, abs=0.02)


@each_target
@pytest.mark.parametrize("front_end_name", ["lazy", "compile"])
def test_last_graph(front_end_name, target):
    x = torch.randn(3, 4)
    if front_end_name == "lazy":
        x.to("lazy").softmax(1).cpu()
    else:
        torch.compile(lambda x: x.softmax(1), backend="lazuli")(x)
    other = torch.randn(3, 4)
    torch.testing.assert_close(lazuli.last_graph(target)(other), other.softmax(1))


def test_tosa_folds_ranks_above_six():
    def program(x):
        return (x + x.sum(2, keepdim=True)).permute(7, 0, 1, 2, 3, 6, 5, 4)

    x = torch.randn(2, 3, 2, 2, 3, 2, 2, 2)
    module = lazuli.export(program, (x,), target="tosa")
    assert_valid_tosa(module)
    torch.testing.assert_close(module(x), program(x))


def test_wrong_inputs_are_named():
    module = lazuli.export(lambda ids: ids + 1, (torch.arange(3),), target="tosa")
    with pytest.raises(TypeError, match=r"takes \(ids\), but got more inputs"):
        module(torch.arange(3), torch.arange(3))
    with pytest.raises(ValueError, match=r"ids should be int64 of shape \[3\]"):
        module(torch.arange(4))
    with pytest.raises(ValueError, match="does not fit"):
        module(torch.arange(3) << 40)


def test_all_unsupported_ops_are_listed_with_their_lines():
    def program(x):
        y = torch.linalg.inv(x)
        return torch.linalg.matrix_exp(y)

    first = inspect.getsourcelines(program)[1]
    with pytest.raises(NotImplementedError) as refusal:
        lazuli.export(program, (torch.randn(3, 3),))
    assert f"{__file__}:{first + 1}: aten::linalg_inv_ex" in str(refusal.value)
    assert f"{__file__}:{first + 2}: aten::linalg_matrix_exp" in str(refusal.value)


@pytest.mark.parametrize("target", ["tosa", "stablehlo"])
def test_a_size_that_depends_on_the_data_is_refused_inside_an_op_too(target):
    arguments = torch.zeros(4, 2), torch.tensor([True, False, True, False]), torch.ones(2)
    with pytest.raises(NotImplementedError, match=r"aten::index_put.* has no .*sizes"):
        lazuli.export(lambda x, mask, new: x.index_put((mask,), new), arguments, target=target)


def test_what_tosa_lacks_is_refused_by_name():
    with pytest.raises(NotImplementedError, match=r"test_features.py:\d+: .*TOSA has no float64"):
        lazuli.export(lambda x: x.double().sum(), (torch.randn(3),), target="tosa")


def test_examples_that_are_one_tensor_or_a_weight_are_separate_inputs():
    model = torch.nn.Bilinear(3, 3, 3)
    model.forward = lambda a, b, c: (a - b * 2 + c * 3) * model.bias
    x, others = torch.ones(3), torch.randn(3, 3).unbind()
    module = lazuli.export(model, (x, x, model.bias))
    torch.testing.assert_close(module(*others), model(*others))


@pytest.mark.parametrize(
    "program",
    [
        lambda x, n: torch.equal(x, x.abs()),
        lambda x, n: torch.allclose(x, x.round(), atol=0.6),
        lambda x, n: torch.combinations(x[0]),
        lambda x, n: torch.cov(x, fweights=n),
        lambda x, n: torch.corrcoef(x),
        lambda x, n: x.narrow(1, n[0], 2),
        lambda x, n: torch.nn.functional.one_hot(n),
    ],
    ids=["equal", "allclose", "combinations", "cov", "corrcoef", "narrow", "one_hot"],
)
def test_what_eager_reads_on_the_host_is_no_constant(program):
    module = lazuli.export(program, (torch.rand(3, 4), torch.tensor([1, 2, 1, 1])), target="linalg")
    others = torch.randn(3, 4), torch.tensor([2, 5, 1, 3])
    torch.testing.assert_close(module(*others), torch.as_tensor(program(*others)))


def test_lazy_tensors_are_refused_by_name():
    with pytest.raises(ValueError, match="an input is on lazy:0"):
        lazuli.export(torch.relu, (torch.ones(2, device="lazy"),))
    with pytest.raises(ValueError, match="weight is on lazy:0"):
        lazuli.export(torch.nn.Linear(2, 2).to("lazy"), (torch.ones(2),))


@pytest.mark.parametrize("target", TARGETS)
def test_numbers_that_are_called_dynamic_stay_inputs(target):
    def program(x, count, fixed, *, scale, unused):
        return x * scale + count + fixed, scale / 2

    x, open_ = torch.randn(3), torch.export.Dim.DYNAMIC
    shapes = {"x": None, "count": open_, "fixed": None, "scale": open_, "unused": open_}
    module = lazuli.export(program, (x, 3, 0.5), {"unused": 1.0, "scale": 0.5}, target, shapes)
    assert [each.name for each in module.signature.inputs] == ["x", "count", "unused", "scale"]
    y, half = module(x, 7, scale=0.25, unused=0.0)
    torch.testing.assert_close((y, half.item()), program(x, 7, 0.5, scale=0.25, unused=0.0))


@pytest.mark.parametrize("target", TARGETS)
def test_a_training_step_with_a_branch(target):
    layer, other = layers = torch.nn.ModuleList([torch.nn.Linear(3, 3), torch.nn.Linear(3, 3)])
    optimizer = torch.optim.Adam(layers.parameters(), 0.1)

    def step(x):
        optimizer.zero_grad()
        loss = torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: other(y), (layer(x),)).sum()
        loss.backward()
        optimizer.step()
        return loss.detach()

    x = torch.ones(3)
    module = lazuli.export(step, (x,), target=target)
    for given in (x, -x, x):
        torch.testing.assert_close(module(given), step(given))


MASKED_LOSSES = {
    "rows": lambda y, mask: y[mask].square().sum(),
    "mean": lambda y, mask: y[:, 0].masked_select(mask).mean(),
    "count": lambda y, mask: (y[:, 0] * mask).sum() / mask.nonzero().shape[0],
    "item": lambda y, mask: (y[:, 0] * mask).sum() / mask.sum().item(),
    "entropy": lambda y, mask: F.cross_entropy(y[mask], (torch.arange(6) % 3)[mask]),
}


@pytest.mark.parametrize("name", MASKED_LOSSES)
def test_a_training_step_with_a_count_that_depends_on_the_data(name):
    model = torch.nn.Linear(3, 3)
    optimizer = torch.optim.AdamW(model.parameters(), 0.1, eps=1)

    def step(x, mask):
        optimizer.zero_grad()
        loss = MASKED_LOSSES[name](model(x), mask)
        loss.backward()
        optimizer.step()
        return loss.detach()

    x = torch.randn(6, 3)
    module = lazuli.export(step, (x, torch.arange(6) < 3), target="linalg")
    for mask in (torch.arange(6) < count for count in (2, 5, 3, 4)):
        torch.testing.assert_close(module(x, mask), step(x, mask))
