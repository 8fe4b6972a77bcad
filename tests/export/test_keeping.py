import re

import lazuli
import pytest
import torch
import torch.nn.functional as F
from backend_choice import using
from lazuli._fx import decompositions
from lazuli._modules.module import TARGETS
from torch import nn
from torch.autograd import forward_ad
from torch.export import Dim

each_target = pytest.mark.parametrize("target", TARGETS)


def calls_of(op, module, target):
    library, name = op.split("::")
    pattern = {
        "torch": rf"torch\.{library}\.{name}\b",
        "linalg": rf"call @{library}\.{name}",
        "tosa": rf'tosa.custom.*domain_name = "{library}".*operator_name = "{name}',
        "stablehlo": rf'stablehlo.(composite|custom_call).*name = "{library}\.{name}',
    }
    return len(re.findall(pattern[target], str(module)))


@torch.library.custom_op("acme::fused", mutates_args=())
def fused(xs: list[torch.Tensor], gain: float, mode: str) -> tuple[torch.Tensor, torch.Tensor]:
    return (xs[0] * gain + xs[1]).relu(), xs[0].sum(0)


fused.register_fake(lambda xs, gain, mode: (torch.empty_like(xs[0]), torch.empty_like(xs[0][0])))


def uses_fused(x):
    first, second = fused([x, x.sin()], 0.5, 'say "hi"')
    return first + second


@each_target
def test_kept_ops_arrive_whole_and_run_by_their_definitions(target, tmp_path):
    layer = nn.TransformerEncoderLayer(8, 2, 16, 0.0, "gelu", batch_first=True)
    model, x = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False), torch.randn(2, 5, 8)
    counts = {"aten::gelu": 2, "aten::layer_norm": 4, "aten::scaled_dot_product_attention": 2}
    lazuli.export(model, (x,), target=target, keep=counts).save(tmp_path / "kept.mlirbc")
    module = lazuli.load(tmp_path / "kept.mlirbc")
    assert {op: calls_of(op, module, target) for op in counts} == counts
    assert str(module).count("lazuli.op =") == (0 if target == "torch" else 3)
    assert target == "torch" or 'approximate = "none"' in str(module)
    torch.testing.assert_close(module(x), model(x))


@pytest.mark.parametrize("target", ["linalg", "stablehlo"])
def test_a_kept_op_with_dynamic_sizes(target):
    def program(x):
        return F.gelu(x.flatten(0, 1)).softmax(0)

    shapes = ({0: Dim("batch"), 1: Dim("length")},)
    module = lazuli.export(
        program, (torch.randn(2, 3, 4),), None, target, shapes, keep=["aten::gelu", "aten::softmax"]
    )
    x = torch.randn(5, 7, 4)
    torch.testing.assert_close(module(x), program(x))


@each_target
def test_a_kept_op_keeps_its_checks(target):
    def program(x, table):
        return F.embedding(x.argmax(1), table)

    x, table = torch.eye(4), torch.randn(3, 2)
    keep = ["aten::argmax", torch.ops.aten.embedding.default]
    module = lazuli.export(program, (x, table), target=target, keep=keep)
    torch.testing.assert_close(module(x[[0, 2, 1, 1]], table), table[[0, 2, 1, 1]])
    with pytest.raises((IndexError, RuntimeError), match="out of"):
        module(x, table)


@each_target
def test_a_custom_op_with_a_definition(target, monkeypatch):
    def definition(xs, gain, mode):
        return (xs[0] * gain).add_(xs[1]).relu(), xs[0].sum(0)

    monkeypatch.setitem(decompositions._registered, fused._opoverload, definition)
    x = torch.randn(3, 4)
    module = lazuli.export(uses_fused, (x,), target=target, keep=[fused])
    assert calls_of("acme::fused", module, target) == 1
    torch.testing.assert_close(module(x), uses_fused(x))


@each_target
def test_a_custom_op_without_one_is_exported_but_cannot_run(target, tmp_path):
    x = torch.randn(3, 4)
    lazuli.export(uses_fused, (x,), target=target, keep=["acme::fused"]).save(tmp_path / "m.mlir")
    module = lazuli.load(tmp_path / "m.mlir")
    assert calls_of("acme::fused", module, target) == 1
    with pytest.raises(RuntimeError, match=r"acme(::|\.)fused"):
        module(x)


@pytest.mark.parametrize(
    ("op", "cause"),
    [("gelu", "no op"), ("aten::gelu.x", "no op"), ("aten::add_", "writes"), (3, "no op")],
)
def test_what_cannot_be_kept_is_named(op, cause):
    with pytest.raises(ValueError, match=cause):
        lazuli.export(F.gelu, (torch.ones(2),), keep=[op])


def test_a_random_op_cannot_be_kept():
    with pytest.raises(NotImplementedError, match="draws random numbers"):
        lazuli.export(torch.rand_like, (torch.ones(2),), target="linalg", keep=["aten::rand_like"])


class Gated(nn.Module):
    def forward(self, x):
        return x.tanh()


@each_target
@pytest.mark.parametrize("name", ["m.mlir", "m.mlirbc"])
def test_locations(target, name, tmp_path):
    model, x = nn.Sequential(nn.Sequential(nn.ReLU(), Gated())), torch.randn(3)
    line = Gated.forward.__code__.co_firstlineno + 1
    assert "loc(" not in str(lazuli.export(model, (x,), target=target))
    lazuli.export(model, (x,), target=target, locations=True).save(tmp_path / name)
    module = lazuli.load(tmp_path / name)
    assert f'"{__file__}":{line}:' in str(module)
    assert 'loc("0.1"' in str(module)
    torch.testing.assert_close(module(x), model(x))


@each_target
@pytest.mark.parametrize("front_end_name", ["lazy", "compile"])
def test_a_backend_gets_the_ops_that_it_keeps(front_end_name, target):
    def program(x):
        return F.gelu(x + 1, approximate="tanh")

    modules, x = [], torch.randn(3, 4)
    lazuli.register_backend(
        "keeping", target, lambda m: modules.append(m) or m, keeps=["aten::gelu"]
    )
    with using("keeping"):
        if front_end_name == "lazy":
            result = program(x.to("lazy")).cpu()
        else:
            result = torch.compile(program, backend="lazuli")(x)
    torch.testing.assert_close(result, program(x))
    assert [calls_of("aten::gelu", module, target) for module in modules] == [1]


def on_keeping_backend(front_end_name, target, keeps, program, *inputs, run=lambda module: module):
    """The result, the gradient of the first input if it needs one, and the backend's modules."""
    modules = []
    lazuli.register_backend("keeping", target, lambda m: modules.append(m) or run(m), keeps=keeps)
    device = "lazy" if front_end_name == "lazy" else "cpu"
    with using("keeping"):
        inputs = [x.detach().to(device).requires_grad_(x.requires_grad) for x in inputs]
        function = program if device == "lazy" else torch.compile(program, backend="lazuli")
        result = function(*inputs)
        if result.requires_grad:
            result.square().sum().backward()
        gradient = inputs[0].grad
        return result.detach().cpu(), gradient if gradient is None else gradient.cpu(), modules


each_front_end = pytest.mark.parametrize("front_end_name", ["lazy", "compile"])


@each_front_end
@pytest.mark.parametrize("target", ["linalg", "stablehlo"])
@pytest.mark.parametrize("learns", [False, True])
def test_a_backend_keeps_what_pytorch_takes_apart(front_end_name, target, learns):
    def program(x, weight):
        y = F.linear(F.layer_norm(x, (4,)), weight).relu_()
        return F.scaled_dot_product_attention(y, y, x, is_causal=True)

    ops = ["aten::layer_norm", "aten::linear", "aten::scaled_dot_product_attention"]
    x, weight = torch.randn(1, 2, 3, 4, requires_grad=learns), torch.randn(4, 4)
    result, gradient, modules = on_keeping_backend(front_end_name, target, ops, program, x, weight)
    assert [sum(calls_of(op, module, target) for module in modules) for op in ops] == [1, 1, 1]
    if learns:
        program(x, weight).square().sum().backward()
    torch.testing.assert_close((result, gradient), (program(x, weight), x.grad))
    # The device has its own kernels back.
    torch.testing.assert_close(program(x.to("lazy"), weight.to("lazy")).cpu(), program(x, weight))


@each_front_end
def test_a_kept_op_that_draws_has_the_gradient_of_its_draws(front_end_name):
    def program(value, x):
        return F.scaled_dot_product_attention(x, x, value, dropout_p=0.5)

    value, x = torch.eye(8)[None, None].requires_grad_(), torch.randn(1, 1, 8, 4)
    keeps = ["aten::scaled_dot_product_attention"]
    weights, gradient, _ = on_keeping_backend(front_end_name, "stablehlo", keeps, program, value, x)
    assert (weights == 0).any()
    assert torch._lazy.metrics.counter_value("KeptOpTakenApart")
    torch.testing.assert_close(gradient, 2 * weights.mT @ weights)


@each_target
@each_front_end
def test_a_backend_keeps_a_custom_op_with_its_definition(front_end_name, target, monkeypatch):
    def definition(xs, gain, mode):
        return (xs[0] * gain).add_(xs[1]).relu(), xs[0].sum(0)

    monkeypatch.setitem(decompositions._registered, fused._opoverload, definition)
    x = torch.randn(3, 4)
    result, _, modules = on_keeping_backend(front_end_name, target, [fused], uses_fused, x)
    assert [calls_of("acme::fused", module, target) for module in modules] == [1]
    torch.testing.assert_close(result, uses_fused(x))


@each_front_end
def test_a_backend_runs_a_custom_op_that_only_it_knows(front_end_name):
    x = torch.randn(3, 4)
    result, _, modules = on_keeping_backend(
        front_end_name, "stablehlo", ["acme::fused"], uses_fused, x, run=lambda _: uses_fused
    )
    assert ["custom_call" in str(module) for module in modules] == [True]
    assert calls_of("acme::fused", modules[0], "stablehlo") == 1
    torch.testing.assert_close(result, uses_fused(x))


def test_a_failed_check_after_a_kept_op_spares_the_work_before_it():
    lazuli.register_backend("keeping", "stablehlo", lambda m: m, keeps=["aten::cosine_similarity"])
    x = torch.randn(3, 4)
    with using("keeping"):
        y = F.cosine_similarity(x.to("lazy"), x.to("lazy") + 1) * 2
        bad = y.index_select(0, torch.tensor([7]).to("lazy"))
        with pytest.raises(IndexError):
            bad.cpu()
        torch.testing.assert_close(y.cpu(), F.cosine_similarity(x, x + 1) * 2)


@pytest.mark.parametrize("target", ["linalg", "tosa", "stablehlo"])
def test_a_kept_op_says_which_optional_tensor_it_has(target):
    def program(x, vector):
        return F.layer_norm(x, (4,), None, vector)

    inputs = torch.randn(3, 4), torch.randn(4)
    module = lazuli.export(program, inputs, target=target, keep=["aten::layer_norm"])
    assert "input, bias" in str(module)
    torch.testing.assert_close(module(*inputs), program(*inputs))


@pytest.mark.parametrize("keep", [[], [fused]])
def test_a_decomposition_that_tells_one_row_from_more_leaves_a_guard(keep, monkeypatch):
    def definition(xs, gain, mode):
        return xs[0] + (1 if xs[0].shape[0] == 1 else -1), xs[1].sum(0)

    monkeypatch.setitem(decompositions._registered, fused._opoverload, definition)
    x = torch.randn(3, 4)
    module = lazuli.export(uses_fused, (x,), None, "linalg", ({0: Dim("batch")},), keep=keep)
    with pytest.raises(RuntimeError, match="!= 1"):
        module(x[:1])


def test_a_kept_op_has_a_forward_derivative():
    lazuli.register_backend("keeping", "stablehlo", lambda m: m, keeps=["aten::linear"])
    x, weight = torch.randn(2, 3, 3)
    with using("keeping"), forward_ad.dual_level():
        y = F.linear(forward_ad.make_dual(x.to("lazy"), (x + 1).to("lazy")), weight.to("lazy"))
        torch.testing.assert_close(forward_ad.unpack_dual(y).tangent.cpu(), (x + 1) @ weight.T)


def test_a_training_step_refuses_to_keep_what_autograd_takes_apart():
    layer = nn.Linear(3, 3)
    with pytest.raises(ValueError, match="cannot keep aten::linear"):
        lazuli.export(
            lambda x: torch.autograd.grad(layer(x).sum(), layer.weight),
            (torch.ones(3),),
            keep=["aten::linear"],
        )
