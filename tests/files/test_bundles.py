"""Functions that share their weights and state, in Python and in a file."""

import lazuli
import lazuli_runtime
import pytest
import torch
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
def test_a_function_that_would_miss_updates_is_refused(name, value, weights, complaint):
    add = lazuli.export(Holder("count", 1.0, updates=True), (torch.ones(3),))
    read = lazuli.export(Holder(name, value, updates=False), (torch.ones(3),), weights=weights)
    with pytest.raises(ValueError, match=complaint):
        lazuli.bundle({"add": add, "read": read})


@pytest.mark.parametrize(
    ("modules", "complaint"),
    [({}, "needs a module"), ({"a": nn.ReLU()}, "a should come from"), ([], "by name")],
)
def test_what_is_no_bundle(modules, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        lazuli.bundle(modules)
