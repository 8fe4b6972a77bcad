import subprocess
import sys

import lazuli
import pytest
import torch
from counters import count
from samples import sample


@pytest.mark.filterwarnings("ignore:Lazuli cannot compile")
def test_a_missing_op_is_right_and_counted(fallbacks):
    x = sample(3, 3)
    results = [(x.to("lazy") * 2).t().matrix_exp() + 1 for _ in range(3)]
    torch.testing.assert_close(results[-1].cpu(), (x * 2).t().matrix_exp() + 1)
    assert count("aten::linalg_matrix_exp") == 3
    assert "aten::linalg_matrix_exp x3" in lazuli.report()


def test_a_missing_op_is_announced_once_in_a_process(fallbacks):
    program = "import lazuli, torch\nfor _ in range(3): torch.eye(2, device='lazy').matrix_exp()"
    command = [sys.executable, "-W", "always", "-c", program]
    ended = subprocess.run(command, check=True, capture_output=True, text=True)
    assert ended.stderr.count("UserWarning: Lazuli cannot compile aten::linalg_matrix_exp") == 1


def test_strict_makes_it_an_error_and_writes_nothing():
    x = torch.ones(3, device="lazy")
    with pytest.raises(NotImplementedError, match=r"aten::linalg_matrix_exp.*LAZULI_STRICT"):
        torch.ops.aten.linalg_matrix_exp.out(x[:1, None] * 2, out=x[:1, None])
    assert x.tolist() == [1, 1, 1]


@pytest.mark.filterwarnings("ignore:Lazuli cannot compile")
def test_fallbacks_keep_aliasing_and_any_dtype(check, fallbacks):
    def program(x, mean, variance):
        torch.fft.hfft(x[0, :5], out=x[1])
        torch.batch_norm_update_stats(x, mean, variance, 0.5)
        spectrum = torch.fft.rfft(x * 2).conj()
        return (
            spectrum.imag + 1,
            spectrum * 2,
            torch.atan(x, out=x.new_empty(0)),
            tuple(x.median(1)),
        )

    check(program, torch.rand(3, 8), torch.zeros(8), torch.ones(8))


@pytest.mark.filterwarnings("ignore:Lazuli cannot compile")
@pytest.mark.parametrize("view", [torch.conj, torch._neg_view])
def test_a_copy_on_the_host_resolves_a_pending_sign(view, fallbacks):
    x = torch.randn(3, 4, dtype=torch.complex64)
    assert (view(x.to("lazy")).cpu().numpy() == view(x).clone().numpy()).all()


@pytest.mark.filterwarnings("ignore:Lazuli cannot compile")
def test_a_sparse_tensor_stays_on_the_host_and_passes_gradients(fallbacks):
    x = torch.eye(3, device="lazy").requires_grad_()
    sparse = (x * 2).to_sparse()
    torch.sparse.sum(sparse).backward()
    assert sparse.is_cpu and count("aten::_to_sparse") == 1
    assert x.grad.tolist() == (2 * torch.eye(3)).tolist()
