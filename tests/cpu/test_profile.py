import inspect
import json

import lazuli
import pytest
import torch


def layer(x, weight):
    return (x @ weight).relu().softmax(0)


LINE = f"test_profile.py:{inspect.getsourcelines(layer)[1] + 1}"


@pytest.mark.parametrize("device", ["lazy", "cpu"])
def test_each_kernel_has_its_work_and_its_line(device, tmp_path):
    run = layer if device == "lazy" else torch.compile(layer, backend="lazuli")
    x, weight = torch.randn(40, 30).to(device), torch.randn(30, 20).to(device)
    with lazuli.profile() as profile:
        for _ in range(3):
            run(x, weight).cpu()

    other, product = sorted(profile.kernels, key=lambda kernel: kernel.operations)
    assert (product.name, product.calls, product.operations) == ("mm 40x30x20", 3, 3 * 48_000)
    assert "softmax" in other.name and other.bytes >= 3 * 2 * 3200
    assert all(each.line.endswith(LINE) and each.share > 0 for each in profile.kernels)
    assert all(seconds > 0 for seconds in profile.phases.values())
    assert all(word in str(profile) for word in ("GFLOP/s", "GB/s", "tracing", "planning", LINE))

    profile.export_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    products = [event for event in events if event["name"] == "mm"]
    assert [event["args"]["operations"] for event in products] == [48_000] * 3
    assert all(0 < event["ts"] < events[0]["dur"] for event in products)


def test_profiles_do_not_nest_and_an_error_ends_one():
    with pytest.raises(RuntimeError, match="another profile"), lazuli.profile(), lazuli.profile():
        pass
    with lazuli.profile() as profile:
        pending = torch.ones(3).to("lazy") + 1
    assert len(profile.kernels) == 1 and pending.tolist() == [2, 2, 2]
