"""The C++ example, built outside the tree against the installed package."""

import copy
import shutil
import subprocess
import sys
from pathlib import Path

import lazuli
import pytest
import torch
import torch.nn.functional as F
import torchvision
from backend_choice import using
from counters import count

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = shutil.copytree(ROOT / "examples/simulator", tmp_path_factory.mktemp("x") / "source")
    subprocess.run(["cmake", folder, f"-DCMAKE_PREFIX_PATH={sys.prefix}"], cwd=folder, check=True)
    subprocess.run(["cmake", "--build", folder], check=True)
    lazuli.load_backend("simulator", folder / "libsimulator.so")
    return folder / "libsimulator.so"


@pytest.fixture(autouse=True)
def simulator(library):
    with using("simulator"):
        yield


def test_resnet18_trains_on_the_second_device_and_its_weights_stay_there():
    start = torchvision.models.resnet18(num_classes=10, zero_init_residual=True)
    images, labels = torch.randn(8, 3, 64, 64), torch.randint(10, (8,))

    def train(device, after_step=lambda: None):
        model = copy.deepcopy(start).to(device)
        optimizer = torch.optim.SGD(model.parameters(), 1e-4, momentum=0.9)
        losses = []
        for _ in range(4):
            torch._lazy.metrics.reset()
            optimizer.zero_grad()
            loss = F.cross_entropy(model(images.to(device)), labels.to(device))
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
            after_step()
        return losses, model.cpu().state_dict()

    def only_the_batch_and_the_loss_crossed():
        assert count("SimulatorBytesToDevice") == images.nbytes + labels.nbytes
        assert count("SimulatorBytesToHost") == 4
        assert (count("SimulatorRunsOn0"), count("SimulatorRunsOn1")) == (0, 1)

    torch.testing.assert_close(train("lazy:1", only_the_batch_and_the_loss_crossed), train("cpu"))


def test_the_default_ordinal():
    assert torch.lazy.device_count() == 2
    first = torch.ones(2, device="lazy")
    with torch.lazy.device(1):
        second = torch.arange(2, device="lazy")
        made = [second, torch.ones(2).to("lazy"), first.to("lazy"), torch.randn(2, device="lazy")]
        assert {str(x.device) for x in made} == {"lazy:1"}
        assert str((first + 1).device) == "lazy:0"
    made = [second * 2, second.new_zeros(3), second.nonzero(), second.double(), second[[1]]]
    assert {str(x.device) for x in made} == {"lazy:1"}
    lazuli.mark_step()
    assert count("SimulatorRunsOn0") > 0 and count("SimulatorRunsOn1") > 0
    with pytest.raises(RuntimeError, match="no device lazy:2; the backend has lazy:0 to lazy:1"):
        torch.lazy.set_device(2)


def test_between_the_devices():
    x = torch.arange(4.0, device="lazy:0", requires_grad=True)
    y = (x * 2).to("lazy:1")
    with pytest.raises(RuntimeError, match="same device, but found lazy:0 and lazy:1"):
        x + y
    y[1:3] = x[:2]
    y.square().sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([0, 0, 1, 6], [0, 2, 0, 24])


@pytest.mark.filterwarnings("ignore:Lazuli cannot compile")
def test_a_declined_op_falls_back(fallbacks):
    x = torch.randn(9)
    found = x.to("lazy:1").exp().topk(3).values
    assert str(found.device) == "lazy:1"
    compiled = torch.compile(lambda x: x.exp().topk(3).values, backend="lazuli")
    torch.testing.assert_close([found.cpu(), compiled(x)], [x.exp().topk(3).values] * 2)
    assert count("aten::topk") == 2


@torch.no_grad()
def test_compile_sends_a_weight_once_and_again_when_it_changes():
    layer, x = torch.nn.Linear(64, 64), torch.randn(2, 64)
    compiled, sent = torch.compile(layer, backend="lazuli"), []
    with torch.lazy.device("lazy:1"):
        for step in range(3):
            if step == 2:
                layer.bias.add_(1)
            torch._lazy.metrics.reset()
            torch.testing.assert_close(compiled(x), layer(x))
            sent.append(count("SimulatorBytesToDevice") - x.nbytes)
    assert sent == [layer.weight.nbytes + layer.bias.nbytes, 0, layer.bias.nbytes]
    assert count("SimulatorRunsOn1") == 1


def test_tensors_outlive_their_backend():
    first, second = torch.ones(2, device="lazy:0"), torch.ones(2, device="lazy:1")
    lazuli.set_backend("cpu")
    assert (first + second.to("lazy:0")).tolist() == [2, 2]
    with pytest.raises(RuntimeError, match="no device lazy:1"):
        second.add_(1)


def test_the_op_tests_run_against_it(library):
    options = [
        f"--backend={library}",
        f"--expected-failures={library.parent}/expected-failures.txt",
    ]
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "tests/ops/test_order.py",
            "-k",
            "topk or unique",
            *options,
        ],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    assert "passed" in done.stdout and "xfailed" in done.stdout
