"""After a step that fails, everything is as eager would have left it."""

import contextlib
import copy
import threading

import lazuli
import pytest
import torch
import torch.nn.functional as F
from counters import count
from torch import nn, optim
from torch.utils._pytree import tree_map_only

GOOD, BAD = [0, 1, 2, 0], [0, 1, 7, 0]


def ones(*shape):
    return torch.ones(*shape, device="lazy")


def look_up(index):
    return F.embedding(torch.tensor([index], device="lazy"), ones(4, 2))


def on_host(tree):
    return tree_map_only(torch.Tensor, lambda x: x.detach().to("cpu", copy=True), tree)


class Counting(optim.Optimizer):
    """Keeps a Python number, rebinds the weights and reads a value in mid-step."""

    def __init__(self, weights):
        super().__init__(weights, {"steps": 0})

    @torch.no_grad()
    def step(self, closure=None):
        if closure:
            with torch.enable_grad():
                closure()
        for group in self.param_groups:
            group["steps"] += 1
            for weight in group["params"]:
                weight.data = weight - weight.grad / (group["steps"] + weight.norm().item())


OPTIMIZERS = {
    name: getattr(optim, name)
    for name in [
        "Adadelta",
        "Adafactor",
        "Adagrad",
        "Adam",
        "Adamax",
        "ASGD",
        "NAdam",
        "RAdam",
        "RMSprop",
        "Rprop",
    ]
} | {
    "AdamW": lambda weights: optim.AdamW(weights, foreach=False),
    "SGD": lambda weights: optim.SGD(weights, 0.1, momentum=0.9),
    "LBFGS": lambda weights: optim.LBFGS(weights, max_iter=1),
    "Counting": Counting,
}


class TwoHeads:
    """Only the first head's gradient depends on the labels."""

    def __init__(self, device, make_optimizer):
        torch.manual_seed(0)
        self.heads = nn.ModuleList(nn.Linear(3, 3, bias=False) for _ in range(2)).to(device)
        self.x, self.optimizer = torch.randn(4, 3).to(device), make_optimizer(self.weights())

    def weights(self):
        return list(self.heads.parameters())

    def backward(self, labels):
        labels = torch.tensor(labels, device=self.x.device)
        loss = F.cross_entropy(self.heads[0](self.x), labels) + self.heads[1](self.x).mean()
        loss.backward()
        return loss

    def step(self, labels, as_closure=False):
        self.optimizer.zero_grad()
        if as_closure:
            self.optimizer.step(lambda: self.backward(labels))
        else:
            self.backward(labels)
            self.optimizer.step()

    def state(self):
        steps = self.optimizer.param_groups[0].get("steps")
        state = self.optimizer.state_dict()["state"]
        return on_host([self.weights(), [w.grad for w in self.weights()], state, steps])


@pytest.mark.parametrize(
    ("name", "as_closure"),
    [(name, name == "LBFGS") for name in OPTIMIZERS] + [("Adam", True), ("Counting", True)],
)
def test_every_optimizer_skips_a_bad_step(name, as_closure):
    eager, lazy = (TwoHeads(device, OPTIMIZERS[name]) for device in ("cpu", "lazy"))
    for labels in BAD, GOOD, BAD, GOOD:
        for training in eager, lazy:
            with pytest.raises(IndexError) if labels is BAD else contextlib.nullcontext():
                training.step(labels, as_closure)
        torch.testing.assert_close(lazy.state(), eager.state())


def test_accumulation_clipping_and_an_average_are_taken_back():
    outcomes = []
    for device in "cpu", "lazy":
        training = TwoHeads(device, optim.Adam)
        second = optim.SGD([training.weights()[1]], 0.1)
        average, target = (copy.deepcopy(training.weights()[1]).detach() for _ in range(2))
        training.step(GOOD)
        with pytest.raises(IndexError):
            training.backward(GOOD)
            training.backward(BAD)
            nn.utils.clip_grad_norm_(training.weights(), 0.01)
            average.lerp_(training.weights()[1].detach(), 0.5)
            target.copy_(training.weights()[0].detach())
            training.x.copy_(torch.zeros(4, 3))
            second.step()
            training.optimizer.step()
        outcomes.append(on_host([training.state(), average, target, training.x]))
    torch.testing.assert_close(*outcomes)


def test_running_out_of_memory_spares_the_work_before():
    if lazuli._C.device_count() > 1:
        pytest.skip("only the CPU backend says that it is out of memory")
    training = TwoHeads("lazy", optim.NAdam)
    training.step(GOOD)
    before, total = training.state(), ones(2)
    total += 1
    with pytest.raises(RuntimeError, match="out of memory"):
        vast = ones(1 << 48).cumsum(0).sum()
        training.optimizer.step()
    del vast
    torch.testing.assert_close(training.state(), before, rtol=0, atol=0)
    assert total.tolist() == [2, 2]


def test_the_earliest_of_two_failures_counts():
    total = ones(2)
    total += 1
    _first = look_up(8)
    total += 1
    _second = ones(1).long() // torch.zeros(1, dtype=torch.long, device="lazy")
    total += 1
    with pytest.raises(IndexError, match="index 8"):
        lazuli.mark_step()
    assert total.tolist() == [2, 2]


def test_another_threads_writes_stay():
    mine, theirs = ones(2), ones(2)
    look_up(9)
    mine += 1
    thread = threading.Thread(target=theirs.add_, args=[1])
    thread.start()
    thread.join()
    with pytest.raises(IndexError):
        lazuli.mark_step()
    assert (mine.tolist(), theirs.tolist()) == ([1, 1], [2, 2])


@pytest.mark.parametrize("cut", ["step", "read"])
def test_a_check_outlives_its_result(cut):
    settled = torch.ones(2).to("lazy")
    look_up(3)
    lazuli.mark_step()
    look_up(4)
    with pytest.raises(IndexError, match=r"test_failed_steps.py:\d+: aten::embedding: index 4"):
        lazuli.mark_step() if cut == "step" else settled.cpu()
    lazuli.mark_step()


def test_a_loss_that_is_not_kept_is_checked():
    weight = torch.tensor([1.5, -0.3], device="lazy", requires_grad=True)
    F.binary_cross_entropy(weight * 1, ones(2)).backward()
    with pytest.raises(RuntimeError, match="binary_cross_entropy"):
        optim.SGD([weight], 0.1).step()
    assert weight.grad is None and torch.equal(weight.cpu(), torch.tensor([1.5, -0.3]))


def test_a_division_by_a_constant_needs_no_check():
    x = torch.arange(3).to("lazy")
    _ = x // 2, x % 3
    del _
    lazuli.mark_step()
    assert count("CutAtStep") == 0


@pytest.mark.parametrize("how", ["buffer", "parameter", "data"])
def test_an_assignment_is_taken_back(how):
    module = nn.Module()
    module.buffer = nn.Buffer(ones(2))
    module.parameter = nn.Parameter(ones(2))
    lazuli.mark_step()
    row = look_up(7)[0]
    if how == "buffer":
        module.buffer = module.buffer + row
        module.buffer = module.buffer * 3
    elif how == "parameter":
        module.parameter = nn.Parameter(module.parameter + row)
    else:
        module.parameter.data = module.parameter + row
    with pytest.raises(IndexError):
        lazuli.mark_step()
    assert module.buffer.tolist() == module.parameter.tolist() == [1, 1]


def test_a_checkpoint_outlives_a_save_that_fails(tmp_path):
    path = tmp_path / "last.pt"
    torch.save({"loss": ones(2)}, path)
    loss = look_up(7)
    for error in IndexError, RuntimeError:  # pending, and then lost
        with pytest.raises(error):
            torch.save({"loss": loss}, path)
        assert torch.load(path)["loss"].tolist() == [1, 1]
