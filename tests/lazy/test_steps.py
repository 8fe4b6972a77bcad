"""When graphs end, and what the user can see of them."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import lazuli
import pytest
import torch
import torch._lazy
import torch._lazy.debug
from counters import count


def test_nothing_runs_before_the_step_ends():
    y = torch.ones(4, device="lazy").exp() + 1
    assert (count("lazy::exp"), count("UncachedCompile") + count("CachedCompile")) == (1, 0)
    lazuli.mark_step()
    y.cpu()
    assert (count("CutAtStep"), count("CutAtHostRead")) == (1, 0)


def test_an_optimizer_ends_the_step_only_for_lazy_weights():
    for device, cuts in ("cpu", 0), ("lazy", 1):
        weight = torch.ones(3).to(device).requires_grad_()
        pending = torch.ones(2, device="lazy") * 2
        weight.sum().backward()
        torch.optim.SGD([weight], lr=0.5).step()
        assert count("CutAtStep") == cuts
    assert (weight.tolist(), pending.tolist()) == ([0.5] * 3, [2, 2])


def test_uploads_do_not_pile_up():
    total, batch = torch.zeros((), device="lazy"), torch.ones(1 << 24)
    for _ in range(20):
        total += batch.to("lazy")[:2].sum()
    assert count("CutAtLength") == 1
    assert total.item() == 40


def test_threads_may_trace_and_step_at_once():
    def work(start):
        x = torch.full((8,), float(start), device="lazy")
        for _ in range(30):
            x[2:].add_(1)
            lazuli.mark_step()
        return x[-1].item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [30, 31, 32, 33]


def test_the_last_graph_is_torch_dialect_text():
    (torch.ones(2, 3).to("lazy").t().relu() @ torch.ones(2, 5).to("lazy")).cpu()
    text = str(lazuli.last_graph())
    assert "torch.aten.relu" in text
    assert (
        "!torch.vtensor<[3,2],f32>, !torch.vtensor<[2,5],f32> -> !torch.vtensor<[3,5],f32>" in text
    )
    with pytest.raises(ValueError, match="unknown target"):
        lazuli.last_graph("pascal")


def test_the_functions_of_torch_lazy():
    x = torch.ones(2, device="lazy").tanh()
    assert "aten::tanh" in torch._lazy.debug.dump_ir([x], "text")
    assert torch._lazy.get_tensor_id(x) == torch._lazy.get_tensor_id(x[1:])
    torch._lazy.wait_device_ops()
    torch.testing.assert_close(torch._lazy.to_cpu({"x": x}), {"x": torch.ones(2).tanh()})
    assert x.to("lazy") is x


def test_a_late_import_and_an_exit_with_work_pending():
    script = """
import torch
torch.ones(1, requires_grad=True).sum().backward()
import lazuli
x = torch.ones(2, device="lazy", requires_grad=True)
(x * 3).sum().backward()
print(x.grad.tolist())
pending = x * 2
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "[3.0, 3.0]\n", "")


@pytest.mark.parametrize("fused", [False, True])
def test_the_loss_scaler_skips_a_step_that_overflows(fused):
    found = []
    for device in "cpu", "lazy":
        weight = torch.ones(3, device=device, requires_grad=True)
        optimizer = torch.optim.SGD([weight], 0.125, fused=fused)
        scaler = torch.amp.GradScaler(device, init_scale=4.0, growth_interval=2)
        for factor in 1.0, 2.0, 1e38, 3.0:
            optimizer.zero_grad()
            scaler.scale(weight.sum() * factor).backward()
            scaler.step(optimizer)
            scaler.update()
            found.append((scaler.get_scale(), weight.tolist()))
    assert found[:4] == found[4:]
    assert [scale for scale, _ in found[:4]] == [4, 8, 4, 4]
