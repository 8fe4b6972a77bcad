"""An export repeats one call, so a model whose calls differ is refused. It is left as it was."""

import itertools
import random

import lazuli
import pytest
import torch
from torch import nn

X = torch.arange(8.0).view(2, 4)
calls = 0


class Step(nn.Module):
    def __init__(self, kind=torch.optim.AdamW, after=lambda step: None):
        super().__init__()
        self.model, self.after = nn.Linear(4, 3), after
        self.optimizer = kind(self.model.parameters(), lr=0.01)
        self.schedule = torch.optim.lr_scheduler.StepLR(self.optimizer, 100)

    def forward(self, Batch):
        loss = self.model(Batch).square().mean()
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.after(self)
        return loss.detach()


class Stateful(nn.Module):
    def __init__(self, function, state):
        super().__init__()
        self.function, self.state = function, state

    def forward(self, x):
        result, self.state = self.function(x, self.state)
        return result


def test_a_schedule_is_refused_and_the_step_is_as_it_was():
    step = Step(after=lambda step: step.schedule.step())
    weight = step.model.weight.clone()
    with pytest.raises(NotImplementedError, match=r"self.schedule.last_epoch changes"):
        lazuli.export(step, (X,))
    assert step.schedule.last_epoch == 0 and not step.optimizer.state
    assert torch.equal(step.model.weight, weight) and step.model.weight.grad is None


def test_an_update_by_assignment_is_refused():
    def decay(step):
        step.model.bias.data = step.model.bias.data * 0.9

    step = Step(after=decay)
    bias = step.model.bias.clone()
    with pytest.raises(NotImplementedError, match=r"self.model.bias"):
        lazuli.export(step, (X,))
    assert torch.equal(step.model.bias, bias)


@pytest.mark.parametrize("kind", ["SGD", "AdamW", "NAdam", "RMSprop", "Adamax"])
def test_an_exported_step_is_the_step_that_it_left_alone(kind):
    step = Step(getattr(torch.optim, kind), lambda step: setattr(step, "has_run", True))
    module = lazuli.export(step, (X,))
    assert not hasattr(step, "has_run")
    for _ in range(4):
        torch.testing.assert_close(module(Batch=X), step(X))


@pytest.mark.parametrize(
    ("function", "state"),
    [
        (lambda x, count: (x * count, count + 1), 0),
        (lambda x, log: (x + 1, [*log, 0]), []),
        (lambda x, is_first: (x * 2 if is_first else x * 3, False), True),
        (lambda x, hidden: (x + hidden, x + hidden), torch.zeros(4)),
        (lambda x, mean: (x - (mean := x.mean() if mean is None else mean), mean), None),
        (lambda x, numbers: (x * next(numbers), numbers), itertools.count()),
        (lambda x, numbers: (x * next(numbers), numbers), itertools.cycle([1, 1, 1, 1, 2])),
        (lambda x, numbers: (x * next(numbers), numbers), map(abs, itertools.cycle([1] * 9 + [2]))),
        (lambda x, _: (x * random.random(), None), None),
    ],
    ids=["counter", "list", "flag", "tensor", "first input", "iterator", "cycle", "map", "random"],
)
def test_state_that_changes_is_refused(function, state):
    model, seed = Stateful(function, state), random.getstate()
    with pytest.raises(NotImplementedError, match="calls differ"):
        lazuli.export(model, (X,))
    assert model.state is state and random.getstate() == seed


def test_a_global_and_a_closure_are_watched():
    count = 0

    def by_closure(x):
        nonlocal count
        count += 1
        return x * count

    def by_global(x):
        global calls
        calls += 1
        return x * calls

    for function, name in (by_closure, "count"), (by_global, "calls"):
        with pytest.raises(NotImplementedError, match=f"{name} changes from call to call"):
            lazuli.export(function, (X,))
    assert count == calls == 0


@pytest.mark.parametrize(
    "function",
    [
        lambda x, table: (x + (table := torch.arange(4.0) if table is None else table), table),
        lambda x, _: (x * 2, x.sum()),
    ],
    ids=["a cache", "a result that is kept"],
)
def test_state_that_has_no_effect_is_fine(function):
    model = Stateful(function, None)
    module = lazuli.export(model, (X,))
    assert model.state is None
    for x in X, -X:
        torch.testing.assert_close(module(x), model(x))


def test_looking_at_the_state_adds_nothing_to_the_trace():
    model = Stateful(lambda x, state: (x + state, state), torch.arange(8.0).view(4, 2).t())
    torch.testing.assert_close(lazuli.export(model, (X,))(X), model(X))


def test_a_buffer_may_be_assigned():
    model = Stateful(lambda x, total: (x + total, total + 1), nn.Buffer(torch.zeros(())))
    module = lazuli.export(model, (X,))
    for _ in range(3):
        torch.testing.assert_close(module(X), model(X))


def test_a_buffer_that_is_written_with_gradients_on_stays_a_leaf():
    layer = nn.Linear(4, 4)
    model = Stateful(lambda x, cache: (x, cache.add_(layer(x))), nn.Buffer(torch.zeros(2, 4)))
    model.layer = layer
    module = lazuli.export(model, (X,))
    assert model.state.is_leaf and not model.state.any()
    module(X)
    torch.testing.assert_close(module.weights["state"], layer(X))


@pytest.mark.parametrize("shape", [(), (4,)])
def test_a_refused_write_to_a_plain_tensor_is_taken_back(shape):
    total = torch.zeros(shape)
    with pytest.raises(RuntimeError, match="register it as buffer"):
        lazuli.export(lambda x: x * total.add_(1), (X,))
    assert not total.any()
