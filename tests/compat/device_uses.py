"""For each lasting patch, by its name, a use of the lazy device that needs it.

As a script, it runs the use of each patch in a child that lacks that patch, and prints those that
still work.
"""

import copy
import importlib.util
import io
import os
import sys
import tempfile
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import pytest
import torch
from torch import nn


def ones(*shape):
    return torch.ones(shape, device="lazy")


def bad_row():
    return ones(3, 2)[torch.tensor([7]).to("lazy")][0]


def take_the_cpus_precision():
    options = nn.LinearCrossEntropyOptions()
    found = [
        options._adjust(64, 32, 1000, torch.bfloat16, torch.device(d)) for d in ("lazy", "cpu")
    ]
    assert found[0] == found[1]


def prefer_foreach():
    from torch.optim.optimizer import _default_to_fused_or_foreach

    assert _default_to_fused_or_foreach([ones(2)], differentiable=False) == (False, True)


def adapt_ltc_functions():
    assert "sin" in torch._C._lazy._get_tensors_text([ones(2).sin()])


def share_the_cpus_autocast():
    with torch.autocast("lazy", torch.bfloat16):
        assert (ones(2, 2) @ ones(2, 2)).dtype == torch.bfloat16


def make_generators():
    assert torch.Generator("lazy").device.type == "lazy"


def save_as_cpu_data():
    torch.save(ones(2), file := io.BytesIO())
    file.seek(0)
    assert torch.load(file).device.type == "cpu"


def fail_before_saving():
    with tempfile.TemporaryDirectory() as folder:
        torch.save(ones(2), path := Path(folder, "last.pt"))
        with pytest.raises(IndexError):
            torch.save(bad_row(), path)
        assert torch.load(path).tolist() == [1, 1]


def take_back_assignments():
    module = nn.Module()
    module.total = nn.Buffer(ones(2))
    torch._lazy.mark_step()
    module.total = module.total + bad_row()
    with pytest.raises(IndexError):
        torch._lazy.mark_step()
    assert module.total.tolist() == [1, 1]


def send_between_processes():
    assert ForkingPickler.loads(ForkingPickler.dumps(ones(2))).tolist() == [1, 1]


def save_wrappers_as_cpu_data():
    from torch.testing._internal.two_tensor import TwoTensor

    torch.save(TwoTensor(ones(2), ones(2)), file := io.BytesIO())
    for place, device in (None, "cpu"), ("lazy", "lazy:0"):
        loaded = torch.load(io.BytesIO(file.getvalue()), place, weights_only=False)
        assert loaded.device == loaded.a.device == torch.device(device)


def deepcopy_views_together():
    base = ones(4)
    whole, part = copy.deepcopy((base, base[:2]))
    part.zero_()
    assert whole.tolist() == [0, 0, 1, 1]


def batch_sends_on_the_host():
    import torch.distributed as dist

    group = dist.ProcessGroup(dist.HashStore(), 0, 1)
    backend = dist.ProcessGroupGloo(dist.HashStore(), 0, 1)
    group._register_backend(torch.device("cpu"), dist.ProcessGroup.BackendType.GLOO, backend)
    assert group._get_backend(torch.device("lazy", 0)).name() == "gloo"


def branch_on_the_host():
    assert torch.cond(ones(1) > 0, torch.neg, torch.sin, (ones(1),)).tolist() == [-1]


def make_sparse_updates():
    table = nn.Embedding.from_pretrained(ones(2, 1), freeze=False, sparse=True)
    table(ones(1).long()).sum().backward()
    torch.optim.SparseAdam(table.parameters(), 1).step()
    assert table.weight.round().tolist() == [[1], [0]]


def unfuse_before_scaling():
    weight = torch.ones(1, device="lazy", requires_grad=True)
    scaler = torch.amp.GradScaler("lazy")
    scaler.scale(weight.sum()).backward()
    scaler.step(torch.optim.SGD([weight], 0.5, fused=True))
    assert weight.item() == 0.5


def keep_pipelines_on_the_device():
    transformers = pytest.importorskip("transformers")
    config = transformers.BertConfig(hidden_size=12, num_hidden_layers=1, vocab_size=9)
    model = transformers.BertModel(config).to("lazy")
    assert transformers.FeatureExtractionPipeline(model, None).device.type == "lazy"


def treat_boxes_together():
    transform = pytest.importorskip("torchvision.models.detection.transform")
    torch._lazy.metrics.reset()
    transform.paste_masks_in_image(ones(3, 1, 4, 4), ones(3, 4), (8, 8))
    assert not torch._lazy.metrics.counter_value("CutAtHostRead")


def is_needless(patch):
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    try:
        device_patches.PATCHES.remove(patch)
        spec.loader.exec_module(sys.modules["lazuli"])
        print("tried", patch.__name__, flush=True)
        globals()[patch.__name__[1:]]()
        os._exit(0)
    finally:
        os._exit(1)


if __name__ == "__main__":
    spec = importlib.util.find_spec("lazuli")
    sys.modules["lazuli"] = importlib.util.module_from_spec(spec)
    importlib.import_module("lazuli._compat.extension")
    device_patches = importlib.import_module("lazuli._compat.device_patches")
    for patch in device_patches.PATCHES:
        if is_needless(patch):
            print("needless", patch.__name__, flush=True)
