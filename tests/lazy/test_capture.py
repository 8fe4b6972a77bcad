"""`lazuli.capture` gives what tracing gives, and replays where it may."""

import argparse
import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import lazuli
import numpy
import pytest
import torch
import torch.nn.functional as F
from counters import count
from torch import nn, optim

CALLS = 10


def network(*more):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 16), *more, nn.ReLU(), nn.Linear(16, 3))


def assert_as_in_eager(scenario, **tolerances):
    """`scenario(device, capture)` yields tensors."""

    def run(device, capture):
        torch.manual_seed(0)
        return [x.detach().cpu().clone() for x in scenario(device, capture)]

    torch.testing.assert_close(run("lazy", lazuli.capture), run("cpu", lambda f: f), **tolerances)


def test_python_stops_running():
    model = network().requires_grad_(False)
    step = lazuli.capture(copy.deepcopy(model).to("lazy"))
    for x in torch.randn(20, 4, 8):
        torch.testing.assert_close(step(x.to("lazy")).cpu(), model(x))
    assert (count("lazy::relu"), count("Replayed")) == (3, 17)


def test_results_are_new_tensors_with_eagers_aliases():
    def function(x, options):
        y = x * options["factor"][0]
        return {"all": y, "row": y[1], "given": x, "number": 3}

    step = lazuli.capture(function)
    inputs = torch.randn(CALLS, 3, 4)
    moved = [x.to("lazy") for x in inputs]
    results = [step(x, {"factor": [torch.tensor(2.0).to("lazy")]}) for x in moved]
    assert count("Replayed")
    for result, x, given in zip(results, inputs, moved, strict=True):
        result["row"].zero_()
        assert result["given"] is given and result["number"] == 3
        torch.testing.assert_close(result["all"].cpu(), x * torch.tensor([[2], [0], [2]]))


def test_state_is_read_and_written():
    def scenario(device, capture):
        cache, position = torch.zeros(30, 4, device=device), torch.zeros(1, device=device).long()

        @capture
        def step(row):
            cache.index_copy_(0, position, row)
            position.add_(1)
            return cache.sum(0)

        for number, row in enumerate(torch.randn(20, 1, 4)):
            if number == 8:
                cache.mul_(2)
            if number == 12:
                position.zero_()
            before = cache.clone() if number == 15 else None
            yield step(row.to(device))
            yield from [] if before is None else [before]
        yield cache

    assert_as_in_eager(scenario)
    assert count("Replayed") >= 15


def test_an_argument_is_written_in_place():
    def scenario(device, capture):
        step, rows = capture(lambda x: x.add_(1).sum()), torch.randn(CALLS, 4).to(device)
        for row in [row.clone() for row in rows] + list(rows):
            yield from (step(row), row)
        yield rows

    assert_as_in_eager(scenario)


def test_two_arguments_may_become_one():
    def scenario(device, capture):
        step = capture(lambda a, b: a.add_(1) * b)
        for number in range(CALLS):
            a, b = (torch.randn(4).to(device) for _ in range(2))
            yield step(a, a if number in (5, 7) else b)

    assert_as_in_eager(scenario)


def test_batches_of_a_data_set_on_the_device():
    def scenario(device, capture):
        yield from map(capture(lambda x: x.exp().sum()), torch.randn(20, 4).to(device))

    assert_as_in_eager(scenario)
    assert count("Replayed") >= 15


CHANGES = {
    "mode": lambda model: model.eval(),
    "setting": lambda model: setattr(model[1], "eps", 0.5),
    "parameter": lambda model: setattr(model[0], "bias", nn.Parameter(model[0].bias * 2)),
    "data": lambda model: setattr(model[0].weight, "data", model[0].weight.data.flip(0)),
    "layer": lambda model: model.__setitem__(2, nn.Tanh()),
    "new-layer": lambda model: model.append(nn.Tanh()),
    "hook": lambda model: model[0].register_forward_hook(lambda _, __, y: y.abs()),
    "state-dict": lambda model: model.load_state_dict(network(nn.BatchNorm1d(16)).state_dict()),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_to_the_model_shows_in_the_next_call(name):
    @torch.no_grad()
    def scenario(device, capture):
        model = network(nn.BatchNorm1d(16)).to(device)
        step = capture(model)
        for number, x in enumerate(torch.randn(2 * CALLS, 4, 8)):
            if number == CALLS:
                CHANGES[name](model)
            yield step(x.to(device))
        yield from model.buffers()

    assert_as_in_eager(scenario)
    assert count("Replayed") >= CALLS


def test_numbers_shapes_and_modes_have_their_own_recordings():
    def scenario(device, capture):
        step = capture(lambda x, factor: x @ x.T * factor)
        for _ in range(6):
            for rows, factor, casts in (2, 1, False), (2, 1.0, False), (3, 1, False), (2, 1, True):
                with torch.autocast("cpu", enabled=casts):
                    yield step(torch.randint(4, (rows, 4)).float().to(device), factor)

    assert_as_in_eager(scenario)
    assert count("Replayed") == 12


def test_a_variable_that_the_function_names():
    def scenario(device, capture):
        factor = 2
        step = capture(lambda x: x * factor)
        for number in range(2 * CALLS):
            factor += number == CALLS
            yield step(torch.randn(3).to(device))

    assert_as_in_eager(scenario)


def test_random_ops_draw_as_they_do_when_traced():
    def draws(capture):
        torch.manual_seed(1)
        step = capture(lambda x: F.dropout(x, 0.5) + torch.randn_like(x))
        return torch.stack([step(torch.ones(50).to("lazy")).cpu() for _ in range(CALLS)])

    replayed = draws(lazuli.capture)
    assert count("Replayed") and len(replayed.unique(dim=0)) == CALLS
    torch.testing.assert_close(replayed, draws(lambda f: f))


OPTIMIZERS = {
    "sgd": lambda p: optim.SGD(p, 0.1),
    "momentum": lambda p: optim.SGD(p, 0.1, 0.9, 0.1, weight_decay=0.01),
    "nesterov": lambda p: optim.SGD(p, 0.1, 0.9, nesterov=True, maximize=True),
    "adam": lambda p: optim.Adam(p, 0.01, weight_decay=0.1, amsgrad=True),
    "adamw": lambda p: optim.AdamW(p, 0.01, betas=(0.8, 0.9)),
    "rmsprop": lambda p: optim.RMSprop(p, 0.001),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_training_step_under_a_schedule(name):
    def scenario(device, capture):
        model = network().to(device)
        optimizer = OPTIMIZERS[name](model.parameters())
        schedule = optim.lr_scheduler.StepLR(optimizer, 4, 0.5)

        @capture
        def step(x, labels):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), labels)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
            return loss.detach()

        for x, labels in zip(torch.randn(40, 4, 8), torch.randint(3, (40, 4)), strict=True):
            yield step(x.to(device), labels.to(device))
            schedule.step()
        for parameter in model.parameters():
            yield from (parameter, parameter.grad, *optimizer.state[parameter].values())

    assert_as_in_eager(scenario, rtol=1e-4, atol=1e-5)
    if name == "rmsprop":
        assert not count("Replayed") and "it steps RMSprop" in str(lazuli.report())
    else:
        assert count("Replayed") >= 32


def test_gradients_accumulate_for_an_optimizer_outside():
    def scenario(device, capture):
        model = network().to(device)
        optimizer = optim.RMSprop(model.parameters(), 0.001)
        step = capture(lambda x: model(x).square().mean().backward())
        for batches in torch.randn(CALLS, 3, 4, 8):
            optimizer.zero_grad()
            for x in batches:
                step(x.to(device))
            optimizer.step()
        yield from model.parameters()

    assert_as_in_eager(scenario, rtol=1e-4, atol=1e-5)
    assert count("Replayed") >= 20


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return x * 2


def keeps_its_results():
    kept = []
    return lambda x: kept.append(x * 2) or kept[0] + kept[-1]


UNSUITABLE = {
    "it reads a value on the host": lambda: lambda x: x + 1 if x.sum() > 0 else x - 1,
    "calls": Counting,
    "it changes": keeps_its_results,
}


@pytest.mark.parametrize("reason", UNSUITABLE)
def test_what_cannot_be_replayed_is_traced(reason):
    def scenario(device, capture):
        step = capture(UNSUITABLE[reason]())
        yield from (step(x.to(device)) for x in torch.randn(2 * CALLS, 3))

    assert_as_in_eager(scenario)
    assert not count("Replayed") and reason in str(lazuli.report())


def test_a_value_that_sizes_alone_decide_may_be_read():
    def function(x):
        return x + 1 if torch.arange(len(x), device=x.device).sum() > 3 else x - 1

    def scenario(device, capture):
        step = capture(function)
        yield from (step(torch.randn(size).to(device)) for size in [3, 4] * CALLS)

    assert_as_in_eager(scenario)
    assert count("Replayed") == 2 * (CALLS - 3)


@pytest.mark.parametrize(
    "read",
    [
        lambda held: torch.rand((), device="lazy") < 2,
        lambda held: held[:1].fill_(1)._base.sum() > 0,
        lambda held: held[0] > 0,
    ],
    ids=["random", "partly written", "held"],
)
def test_a_value_that_only_happens_to_repeat_may_not_be_read(read):
    held = torch.ones(2).to("lazy")
    step = lazuli.capture(lambda x: x + 1 if read(held) else x - 1)
    assert [step(torch.ones(1).to("lazy")).item() for _ in range(CALLS)] == [2] * CALLS
    assert not count("Replayed") and "it reads a value on the host" in str(lazuli.report())


def test_a_result_that_needs_a_gradient_is_traced():
    def scenario(device, capture):
        model = network().to(device)
        step = capture(model)
        for x in torch.randn(CALLS, 4, 8):
            step(x.to(device)).sum().backward()
        yield model[0].weight.grad

    assert_as_in_eager(scenario)
    assert "torch.no_grad()" in str(lazuli.report())


def test_a_setting_that_the_function_names_is_seen_at_once():
    class Defaults:
        factor = 1

    options, settings = argparse.Namespace(factor=1, weights=[1]), {"inner": {"factor": 1}}
    inner = lazuli.capture(lambda x: x * options.factor * options.weights[0])
    step = lazuli.capture(lambda x: inner(x) * Defaults.factor * settings["inner"]["factor"])
    changes = [
        lambda: setattr(options, "factor", 2),
        lambda: options.weights.insert(0, 2),
        lambda: setattr(Defaults, "factor", 2),
        lambda: settings["inner"].update(factor=2),
    ]
    for number, change in enumerate(changes, 1):
        before = count("Replayed")
        for _ in range(CALLS):
            step(torch.ones(1).to("lazy"))
        assert count("Replayed") > before
        change()
        assert step(torch.ones(1).to("lazy")).item() == 2**number


def test_a_count_that_only_other_methods_name_does_not_stop_replays():
    class Trainer:
        steps = 0

        def step(self, x):
            return x + 1

        def fit(self):
            step = lazuli.capture(self.step)
            for _ in range(CALLS):
                step(torch.ones(1).to("lazy"))
                self.steps += 1

    Trainer().fit()
    assert count("Replayed") == CALLS - 3


def test_a_new_gradient_hook_and_a_new_forward_are_seen():
    def scenario(device, capture):
        model = network().to(device)
        optimizer = optim.SGD(model.parameters(), 0.1)

        @capture
        def step(x):
            optimizer.zero_grad()
            model(x).square().mean().backward()
            optimizer.step()

        for i, x in enumerate(torch.randn(3 * CALLS, 4, 8)):
            if i == CALLS:
                model[0].weight.register_hook(lambda grad: grad * 0)
            if i == 2 * CALLS:
                model[1].forward = torch.tanh
            step(x.to(device))
        yield from model.parameters()

    assert_as_in_eager(scenario)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@torch.no_grad()
def test_a_copy_of_a_captured_model_runs_its_own_weights(clone):
    model, x = nn.Linear(1, 1, bias=False).to("lazy"), torch.ones(1).to("lazy")
    model.forward = lazuli.capture(model.forward)
    model.weight.fill_(1)
    assert [model(x).item() for _ in range(CALLS)] == [1] * CALLS
    twin = clone(model).to("lazy")
    twin.weight.fill_(5)
    assert [(twin(x).item(), model(x).item()) for _ in range(CALLS)] == [(5, 1)] * CALLS


def test_an_unseen_change_is_found_by_a_later_trace():
    settings = numpy.array([2])
    step = lazuli.capture(lambda x: x * settings.item())
    for _ in range(CALLS):
        step(torch.ones(2).to("lazy"))
    settings[0] = 3
    with pytest.raises(RuntimeError, match="now traces other ops, numbers or tensors"):
        for _ in range(32):
            step(torch.ones(2).to("lazy"))
    assert step(torch.ones(2).to("lazy")).tolist() == [3, 3]


def test_a_bad_index_raises_and_loses_nothing():
    totals = torch.zeros(5).to("lazy")
    step = lazuli.capture(lambda at: totals.index_add_(0, at, torch.ones(1, device="lazy")).sum())
    for _ in range(CALLS):
        step(torch.tensor([1]).to("lazy"))
    with pytest.raises((IndexError, RuntimeError), match="index"):
        step(torch.tensor([5]).to("lazy"))
    assert step(torch.tensor([0]).to("lazy")).item() == CALLS + 1
    assert totals.tolist() == [1, CALLS, 0, 0, 0]


def test_threads_share_a_captured_model():
    model = network().requires_grad_(False)
    step, inputs = lazuli.capture(copy.deepcopy(model).to("lazy")), torch.randn(200, 4, 8)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: step(x.to("lazy")).cpu(), inputs))
    torch.testing.assert_close(torch.stack(results), model(inputs))
    assert count("Replayed") >= 150


def test_only_a_function_can_be_captured():
    with pytest.raises(TypeError, match="expected a function or a module, not a Tensor"):
        lazuli.capture(torch.ones(1))
