import lazuli
import pytest
import torch
from counters import count
from lazuli._modules.module import TARGETS
from torch import nn
from torch._higher_order_ops import scan
from torch.export import Dim
from torch.utils._pytree import tree_leaves

LOOPS = {
    "torch": "prim.Loop ",
    "linalg": "scf.for",
    "tosa": "while_loop",
    "stablehlo": ".while",
}


def root(x):
    def goes_on(turns, guess):
        return ((guess * guess - x).abs().max() > 1e-3) & (turns < 20)

    def improve(turns, guess):
        return turns + 1, (guess + x / guess) / 2

    return torch.while_loop(goes_on, improve, (torch.zeros((), dtype=torch.int32), x.clone()))


def running(xs, weight):
    def combine(carry, x):
        carry = (carry @ weight + x).tanh()
        return carry, (carry * 2, x.sum())

    return scan(combine, torch.zeros_like(xs[0]), xs)


@pytest.mark.parametrize("target", TARGETS)
def test_while_loop(target, tmp_path):
    lazuli.export(root, (torch.rand(5) + 1,), target=target).save(tmp_path / "loop.mlir")
    module = lazuli.load(tmp_path / "loop.mlir")
    assert str(module).count((LOOPS | {"linalg": "scf.while"})[target]) == 1
    for x in torch.ones(5), torch.rand(5) * 90 + 1:
        torch.testing.assert_close(module(x), root(x))


@pytest.mark.parametrize(
    ("program", "shapes"), [(root, [(5,)]), (running, [(6, 2, 3), (3, 3)])], ids=["while", "scan"]
)
@torch.no_grad()
def test_torch_compile_runs_a_loop_itself(program, shapes, monkeypatch):
    inputs = [torch.rand(shape) + 1 for shape in shapes]
    expected = program(*inputs)
    monkeypatch.setenv("LAZULI_STRICT", "1")
    torch.testing.assert_close(torch.compile(program, backend="lazuli")(*inputs), expected)
    assert count("UncachedCompile") + count("CachedCompile") == 1


@pytest.mark.parametrize("target", TARGETS)
def test_scan(target):
    weight, sizes = torch.randn(3, 3), [(6, 2), (9, 4)][: 1 + (target != "tosa")]
    shapes = ({0: Dim("steps"), 1: Dim("batch")}, None) if target != "tosa" else None
    module = lazuli.export(running, (torch.randn(6, 2, 3), weight), None, target, shapes)
    assert str(module).count(LOOPS[target]) == 1
    for xs in (torch.randn(*size, 3) for size in sizes):
        torch.testing.assert_close(list(module(xs, weight)), tree_leaves(running(xs, weight)))


def test_a_loop_that_draws_random_numbers_is_refused():
    def program(x):
        return torch.while_loop(lambda x: x.sum() < 9, lambda x: (x + torch.rand_like(x),), (x,))

    with pytest.raises(NotImplementedError, match="a loop cannot draw random numbers"):
        lazuli.export(program, (torch.zeros(3),), target="linalg")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (nn.LSTM, {}),
        (nn.LSTM, {"num_layers": 2, "bidirectional": True, "proj_size": 3, "batch_first": True}),
        (nn.GRU, {"num_layers": 2, "bias": False, "dropout": 0.5}),
        (nn.RNN, {"bidirectional": True}),
        (nn.RNN, {"nonlinearity": "relu"}),
    ],
)
def test_a_recurrent_layer_is_a_loop(kind, options, target):
    layer, x = kind(4, 5, **options).eval(), torch.randn(7, 6, 4)
    module = lazuli.export(layer, (x,), target=target)
    torch.testing.assert_close(list(module(x)), tree_leaves(layer(x)))
    loops = layer.num_layers * (1 + layer.bidirectional)
    assert str(module).count(LOOPS[target]) == loops * (target != "torch")


def test_a_recurrent_layer_keeps_its_dropout():
    layer, x = nn.RNN(1, 1, 3, "relu", False, dropout=0.5), torch.ones(1, 4000, 1)
    for weight in layer.parameters():
        nn.init.ones_(weight)
    y, _ = lazuli.export(layer, (x,), target="linalg")(x)
    assert y.unique().tolist() == [0, 4]
    assert y.mean().item() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("target", TARGETS)
def test_branches_and_loops_use_the_models_weights(target):
    class Model(nn.Linear):
        def forward(self, x):
            def layer(y):
                return nn.functional.linear(y, self.weight, self.bias)

            x = torch.cond(x.sum() > 0, layer, torch.neg, (x,))
            start = torch.zeros((), dtype=torch.int32), x
            return torch.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, layer(y)), start)[1]

    model = Model(3, 3).requires_grad_(False)
    module = lazuli.export(model, (torch.ones(3),), target=target)
    for x in torch.rand(3), -torch.rand(3):
        torch.testing.assert_close(module(x), model(x))


@pytest.mark.parametrize("target", TARGETS)
def test_a_failed_check_ends_a_loop(target):
    def first_zero(x):
        start = (torch.zeros(1, dtype=torch.int64),)
        return torch.while_loop(lambda i: x.index_select(0, i)[0] > 0, lambda i: (i + 1,), start)

    module = lazuli.export(first_zero, (torch.tensor([1, 1, 0]),), target=target)
    assert module(torch.tensor([1, 0, 0])) == 1
    with pytest.raises((IndexError, RuntimeError), match="out of"):
        module(torch.tensor([1, 1, 1]))


def test_a_training_step_with_an_lstm():
    def trainer():
        torch.manual_seed(0)
        layer = nn.LSTM(2, 3)
        optimizer = torch.optim.SGD(layer.parameters(), 0.5)

        def step(x):
            optimizer.zero_grad()
            (loss := layer(x)[0].sum()).backward()
            optimizer.step()
            return loss.detach()

        return step

    eager, x = trainer(), torch.randn(3, 2, 2)
    module = lazuli.export(trainer(), (x,), target="stablehlo")
    for _ in range(2):
        torch.testing.assert_close(module(x), eager(x))
