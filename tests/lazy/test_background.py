"""With a core to spare, a step goes on in the background while Python traces the next."""

import os
import threading
import time

import lazuli
import pytest
import torch
from counters import count
from torch import nn

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")


@pytest.fixture(autouse=True)
def one_thread(plan_for_threads):
    plan_for_threads(1)


class Training:
    def __init__(self, device):
        torch.manual_seed(0)
        self.device, self.losses = device, []
        layers = nn.Embedding(50, 512), nn.Linear(512, 1024), nn.Tanh(), nn.Linear(1024, 50)
        self.model = nn.Sequential(*layers).to(device)
        self.optimizer = torch.optim.SGD(self.model.parameters(), 0.1, momentum=0.9)

    def step(self, highest=49):
        ids = torch.arange(512).clamp(max=highest).to(self.device)
        self.optimizer.zero_grad()
        loss = nn.functional.cross_entropy(self.model(ids), ids.clamp(max=49).flip(0))
        loss.backward()
        self.optimizer.step()
        self.losses.append(loss.detach())

    def steps(self, number, between=lambda: None):
        for _ in range(number):
            self.step()
            between()
            time.sleep(0.003)  # stands for the tracing of a larger model
        return self

    def outcome(self):
        return [x.detach().cpu() for x in (*self.losses, *self.model.parameters())]


def test_the_results_are_the_same():
    found = Training("lazy").steps(8).outcome()
    assert count("RunInBackground") >= 4
    torch.testing.assert_close(found, Training("cpu").steps(8).outcome())


def test_not_without_a_spare_core(plan_for_threads):
    plan_for_threads(len(os.sched_getaffinity(0)))
    Training("lazy").steps(6)
    assert not count("RunInBackground")


def test_a_check_fails_the_step_that_it_belongs_to():
    training = Training("lazy").steps(5)
    before = count("RunInBackground")
    with pytest.raises(IndexError, match="50"):
        training.step(highest=50)
    assert count("RunInBackground") > before
    torch.testing.assert_close(training.steps(1).outcome(), Training("cpu").steps(6).outcome())


def test_another_thread_reads_finished_weights():
    def read_elsewhere(training, seen):
        weight = training.model[1].weight
        thread = threading.Thread(target=lambda: seen.append((weight.detach() * 1).cpu()))
        thread.start()
        thread.join()

    seen = {"lazy": [], "cpu": []}
    for device, weights in seen.items():
        training = Training(device).steps(5)
        read_elsewhere(training, weights)
    assert count("RunInBackground")
    torch.testing.assert_close(seen["lazy"], seen["cpu"])


def test_a_forked_child_goes_on():
    expected = Training("cpu").steps(10).outcome()
    training = Training("lazy").steps(5)
    training.step()
    if not (child := os.fork()):
        try:
            torch.testing.assert_close(training.steps(4).outcome(), expected)
            os._exit(0)
        finally:
            os._exit(1)
    assert count("RunInBackground") and os.waitpid(child, 0)[1] == 0


def test_a_profile_sees_every_kernel():
    training = Training("lazy").steps(5)
    with lazuli.profile() as profile:
        training.steps(3)
    assert {each.calls % 3 for each in profile.kernels} == {0} and len(profile.kernels) > 5
