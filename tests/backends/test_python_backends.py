"""Backends in Python. Most of these run the module that they get, which judges that module."""

import copy
import gc
import threading

import lazuli
import pytest
import torch
import torch.nn.functional as F
from backend_choice import using
from counters import count
from export_models import MODELS, assert_near, logits_of
from front_ends import FRONT_ENDS, check_against_eager
from lazuli._modules.module import TARGETS
from torch import nn

EACH_TARGET = pytest.mark.parametrize("target", TARGETS)
BOTH_WAYS = pytest.mark.parametrize("way", ["lazy", "compile"])


@pytest.fixture
def use():
    """`use(target, compile)` selects a new backend for one test, and gives its modules."""

    def select(target, compile=lambda module: module, **options):
        modules = []
        lazuli.register_backend(
            "test", target, lambda m: modules.append(m) or compile(m), **options
        )
        lazuli.set_backend("test")
        return modules

    torch.compiler.reset()
    with using("cpu"):
        yield select


def through(way, function):
    if way == "compile":
        return torch.compile(function, backend="lazuli")
    return lambda *inputs: function(*(x.to("lazy") for x in inputs)).cpu()


@EACH_TARGET
@BOTH_WAYS
def test_a_model_trains(use, target, way):
    modules = use(target)
    model = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(36, 3))
    images, labels = torch.randn(6, 2, 5, 5), torch.randint(3, (6,))

    def train(model, forward, device):
        optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
        schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
        for _ in range(4):
            optimizer.zero_grad()
            F.cross_entropy(forward(images.to(device)), labels.to(device)).backward()
            optimizer.step()
            schedule.step()
        return model.cpu().state_dict()

    twin = copy.deepcopy(model)
    if way == "lazy":
        found = train(twin.to("lazy"), twin, "lazy")
    else:
        found = train(twin, torch.compile(twin, backend="lazuli"), "cpu")
    torch.testing.assert_close(found, train(model, model, "cpu"))
    assert modules
    assert all(f'lazuli.target = "{target}"' in str(module) for module in modules)


@EACH_TARGET
@BOTH_WAYS
def test_strides_writes_and_integers(use, target, way):
    use(target)

    def program(x, y, index):
        y.mul_(2)
        return x[1:, ::2].exp(), (x.t() + 1).index_select(0, index), y.argmax(1), x > 0

    inputs = torch.randn(4, 6), torch.randn(5, 3).t(), torch.tensor([5, 0])
    check_against_eager(FRONT_ENDS[way], program, inputs)


@EACH_TARGET
def test_compile_gives_a_plain_function_for_each_shape(use, target):
    modules = use(target)
    function = torch.compile(lambda x, n: x.softmax(0) * n, backend="lazuli", dynamic=True)
    for rows in 3, 4, 3:
        x = torch.randn(rows + 1, 8)[1:, ::2]
        torch.testing.assert_close(function(x, rows), x.softmax(0) * rows)
    assert len(modules) == 2
    assert not any(f"torch.{name} =" in str(modules[0]) for name in ("order", "window", "sizes"))


@EACH_TARGET
@BOTH_WAYS
def test_each_call_draws_anew_without_compiling(use, target, way):
    modules = use(target)
    drop = through(way, lambda x: F.dropout(x, 0.5))
    first, second = drop(torch.ones(4000)), drop(torch.ones(4000))
    assert not torch.equal(first, second)
    assert abs(first.mean() - 1) < 0.1
    assert len(modules) == 1


@torch.no_grad()
def test_bert_infers_and_its_weights_go_between_backends(use):
    model, inputs = MODELS["bert"]()
    expected = logits_of(model, inputs)
    model, inputs = model.to("lazy"), [x.to("lazy") for x in inputs]
    modules = use("stablehlo")
    for name in "test", "cpu", "reference", "test":
        lazuli.set_backend(name)
        assert_near(logits_of(model, inputs).cpu(), expected)
    assert "stablehlo.dot_general" in "".join(map(str, modules))


@BOTH_WAYS
@pytest.mark.filterwarnings("ignore:Lazuli cannot compile")
def test_a_declined_op_falls_back_on_that_backend_alone(use, fallbacks, way):
    modules = use("torch", declines=["aten::erf"])
    x, function = torch.randn(5), through(way, lambda x: x.sin().erf().cos())
    for name in "test", "cpu":
        lazuli.set_backend(name)
        torch.testing.assert_close(function(x), x.sin().erf().cos())
        assert count("aten::erf") == 1
    assert not any("erf" in str(module) for module in modules)


@EACH_TARGET
@BOTH_WAYS
@pytest.mark.filterwarnings("ignore:Lazuli cannot compile")
def test_a_size_that_depends_on_the_data(use, fallbacks, target, way):
    use(target)
    x = torch.tensor([1.0, 0, 2, 0, 3])
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        torch.testing.assert_close(through(way, lambda x: x.nonzero() * 2)(x), x.nonzero() * 2)


def raising(*_):
    raise OSError("the card is on fire")


@BOTH_WAYS
@pytest.mark.parametrize(
    ("compile", "complaint"),
    [
        (raising, "the card is on fire"),
        (lambda module: raising, "the card is on fire"),
        (lambda module: None, "should give a function, not a NoneType"),
        (lambda module: lambda x: (x, x), "gave 2 results, not 1"),
        (lambda module: lambda x: x[1:], r"result 0 should be float32 of shape \[3\]"),
        (lambda module: lambda x: x.double(), "not float64"),
        (lambda module: lambda x: x.to("lazy").exp().cpu(), "cannot itself use the lazy device"),
    ],
)
def test_a_failing_backend_loses_nothing(use, way, compile, complaint):
    weight = torch.ones(3, device="lazy" if way == "lazy" else "cpu")
    use("linalg", compile)
    double = (
        torch.Tensor.mul_
        if way == "lazy"
        else torch.compile(lambda x, n: x.mul_(n), backend="lazuli")
    )
    with pytest.raises(RuntimeError, match=complaint):
        double(weight, 2).cpu()
    lazuli.set_backend("cpu")
    assert double(weight, 2).tolist() == [2, 2, 2]


def test_what_a_target_lacks_is_named(use):
    use("tosa")
    with pytest.raises(RuntimeError, match="TOSA has no float64"):
        torch.ones(2, dtype=torch.float64).to("lazy").exp().cpu()


def test_a_backend_may_keep_and_reuse_its_results(use):
    kept = torch.empty(3)
    use("linalg", lambda module: lambda x: kept.copy_(module(x)))
    first, second = (through("lazy", torch.neg)(torch.full([3], n)) for n in (1.0, 2.0))
    assert (first.tolist(), second.tolist()) == ([-1] * 3, [-2] * 3)


def test_garbage_and_other_threads_during_a_run(use):
    use("torch", lambda module: lambda *inputs: [gc.collect(0), module(*inputs)][1])
    totals = []

    def work():
        x = torch.zeros(2, device="lazy")
        for _ in range(60):
            cycle = [x * 3]
            cycle.append(cycle)
            del cycle
            x = x + 1
            lazuli.mark_step()
        totals.append(x.tolist())

    threads = [threading.Thread(target=work, daemon=True) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(120)
    assert totals == [[60, 60]] * 3


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda: lazuli.set_backend("gpu"), "the backends are cpu, reference"),
        (lambda: lazuli.register_backend("cpu", "tosa", print), "Lazuli's own"),
        (lambda: lazuli.register_backend("x", "onnx", print), "unknown target"),
        (lambda: lazuli.register_backend("x", "tosa", None), "should be a function"),
        (lambda: lazuli.register_backend("x", "tosa", print, declines=["mm"]), "cannot decline"),
        (lambda: lazuli.load_backend("x", "nothing.so"), "nothing.so"),
        (lambda: lazuli.load_backend("x", torch._C.__file__), "has no LAZULI_BACKEND"),
    ],
)
def test_mistakes_are_named(mistake, complaint):
    with pytest.raises((RuntimeError, TypeError, ValueError), match=complaint):
        mistake()
