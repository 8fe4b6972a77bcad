"""Plans that are bound for more threads than this machine has keep those busy."""

import subprocess
from collections import defaultdict
from pathlib import Path

import lazuli
import pytest
import torch
import torchvision
import transformers

# Of one core, in a cycle.
OPERATIONS, BYTES = 64, 8


def bert():
    """Its other layers are the same."""
    config = transformers.BertConfig(num_hidden_layers=3)
    return transformers.BertForSequenceClassification(config), torch.randint(1000, (1, 128))


def resnet50():
    return torchvision.models.resnet50(), torch.randn(1, 3, 224, 224)


@pytest.fixture(scope="module", params=[bert, resnet50])
def graph(request, tmp_path_factory):
    model, x = request.param()
    path = tmp_path_factory.mktemp("graph") / "graph.mlir"
    path.write_text(str(lazuli.export(model.eval(), (x,), target="torch", weights="arguments")))
    return path


@pytest.mark.parametrize("threads", [16, 64])
@pytest.mark.parametrize("cpu", ["avx2", "avx512"])
def test_no_long_step_leaves_a_fifth_of_the_threads_idle(graph, cpu, threads):
    tool = Path(__file__).parents[2] / "build" / "bind_plan"
    lines = subprocess.check_output([tool, graph, cpu, str(threads)], text=True).splitlines()
    cycles, busy = defaultdict(float), {}
    for line in lines:
        if line.startswith("busy "):
            working, operations, traffic, name = line.removeprefix("busy ").split("\t")
            work = int(operations) / OPERATIONS or int(traffic) / BYTES
            cycles[name, working] += work / float(working)
            busy[name, working] = float(working)
    long = [step for step, time in cycles.items() if time > sum(cycles.values()) / 100]
    assert len(long) > 3
    assert not [step for step in long if busy[step] < 0.8 * threads]
