"""Functions that share their weights and state, in Python and in a file."""

import lazuli
import lazuli_runtime
import pytest
import torch
from built_files import Built
from export_models import assert_near
from torch import nn


def test_functions_share_state_and_leave_their_modules_alone(tally, tally_modules):
    both = lazuli.bundle(tally_modules)
    both["add"](torch.tensor([1, 2]), torch.ones(2))
    torch.testing.assert_close(both["read"](), tally.table.weight[1:3].sum(0))
    assert list(both) == ["add", "read"] and list(both.state) == ["total"]
    assert not tally_modules["read"]().any()
    with pytest.raises(KeyError, match="no function sub; it has add, read"):
        both["sub"]


def test_a_file_holds_the_state_as_it_is_now(tally_modules, tmp_path):
    both = lazuli.bundle(tally_modules)
    both["add"](torch.tensor([1, 2]), torch.ones(2))
    lazuli.build(both, tmp_path / "m.lazuli")
    assert lazuli_runtime.load(tmp_path / "m.lazuli")["read"]().tolist() == both["read"]().tolist()


def test_weights_are_stored_once_and_only_if_they_are_equal(tmp_path):
    first, second, x = nn.Linear(512, 512), nn.Linear(512, 512), torch.randn(40, 512)
    modules = {
        "many": lazuli.export(first, (x,)),
        "one": lazuli.export(first, (x[:1],), weights="arguments"),
        "other": lazuli.export(second, (x[:1],), weights="arguments"),
    }
    lazuli.build(lazuli.bundle(modules), path := tmp_path / "m.lazuli")
    assert 2 << 20 < path.stat().st_size < 2.1 * 2**20
    for name, layer in ("one", first), ("other", second):
        found = lazuli_runtime.load(path)[name](x[:1].numpy())
        torch.testing.assert_close(torch.from_numpy(found), layer(x[:1]))


class Holder(nn.Module):
    def __init__(self, name, value, updates):
        super().__init__()
        self.name, self.updates, self.inner = name, updates, nn.Module()
        (self.inner if "." in name else self).register_buffer("count", torch.full((3,), value))

    def forward(self, x):
        count = self.get_buffer(self.name)
        return count.add_(x) + 0 if self.updates else count + x


@pytest.mark.parametrize(
    ("name", "value", "weights", "complaint"),
    [
        ("count", 1.0, "embedded", "read may have embedded the weight count, which add updates"),
        ("count", 2.0, "arguments", "read starts from another value of the weight count"),
        ("inner.count", 1.0, "arguments", "read's inner.count looks like the weight count"),
    ],
)
def test_a_loaded_module_that_would_miss_updates(name, value, weights, complaint, tmp_path):
    add = lazuli.export(Holder("count", 1.0, updates=True), (torch.ones(3),))
    read = lazuli.export(Holder(name, value, updates=False), (torch.ones(3),), weights=weights)
    read.save(tmp_path / "read.mlir")
    with pytest.raises(ValueError, match=complaint):
        lazuli.bundle({"add": add, "read": lazuli.load(tmp_path / "read.mlir")})


def test_another_tensor_with_the_same_values_stays_apart():
    add = lazuli.export(Holder("count", 1.0, updates=True), (torch.ones(3),))
    read = lazuli.export(Holder("inner.count", 1.0, updates=False), (torch.ones(3),))
    both = lazuli.bundle({"add": add, "read": read})
    assert both["add"](torch.ones(3))[0] == 2 and both["read"](torch.zeros(3))[0] == 1


class Step(nn.Module):
    def __init__(self, model, sign):
        super().__init__()
        self.model, self.sign = model, sign
        self.optimizer = torch.optim.AdamW(model.parameters(), 0.1)

    def forward(self, x):
        self.optimizer.zero_grad()
        loss = self.sign * self.model(x).square().mean()
        loss.backward()
        self.optimizer.step()
        return loss.detach()


def test_state_follows_the_tensors_and_the_optimizers_as_in_eager(tmp_path):
    model, x = nn.Linear(4, 3), torch.randn(8, 4)
    down, up = Step(model, 1), Step(model, -0.01)
    calls = {"down": (down, x), "down_a_little": (down, x[:2]), "up": (up, x), "read": (model, x)}
    modules = {name: lazuli.export(f, (y,), weights="arguments") for name, (f, y) in calls.items()}
    lazuli.build(both := lazuli.bundle(modules), tmp_path / "m.lazuli")
    built = lazuli_runtime.load(tmp_path / "m.lazuli")
    assert {"model.weight.exp_avg", "up.model.weight.exp_avg"} <= built.states.keys()
    for name, (function, given) in [*calls.items()] * 3:
        expected = function(given).detach()
        assert_near(both[name](given), expected)
        assert_near(torch.from_numpy(built[name](given.numpy())), expected)


def test_an_embedded_copy_is_refused_even_after_a_step():
    model, x = nn.Linear(4, 3), torch.randn(8, 4)
    (train := lazuli.export(Step(model, 1), (x,)))(x)
    with pytest.raises(ValueError, match=r"read has embedded the weight model\.\w+, which train"):
        lazuli.bundle({"train": train, "read": lazuli.export(model, (x,))})


def test_a_result_with_the_name_of_state_gets_another():
    class Named(Holder):
        def forward(self, x):
            return {"count": super().forward(x)}

    built = Built(lazuli.export(Named("count", 1.0, updates=True), (torch.ones(3),)))
    assert [spec.name for spec in built.model.signature.results] == ["result_count"]


@pytest.mark.parametrize(
    ("modules", "complaint"),
    [({}, "needs a module"), ({"a": nn.ReLU()}, "a should come from"), ([], "by name")],
)
def test_what_is_no_bundle(modules, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        lazuli.bundle(modules)
