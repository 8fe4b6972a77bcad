import lazuli
import pytest
import torch
import torch._lazy.metrics
from front_ends import FRONT_ENDS, check_against_eager


@pytest.fixture(autouse=True)
def fresh_start(monkeypatch):
    """Any fallback fails a test, unless the test asks for `fallbacks`."""
    monkeypatch.setenv("LAZULI_STRICT", "1")
    lazuli.mark_step()
    torch._lazy.metrics.reset()
    torch.manual_seed(0)


@pytest.fixture
def fallbacks(fresh_start, monkeypatch):
    monkeypatch.delenv("LAZULI_STRICT")


@pytest.fixture(params=FRONT_ENDS)
def check(request):
    """`check(program, *inputs)` holds a program against eager, once for each way of running it."""

    def run(program, *inputs, **tolerances):
        check_against_eager(FRONT_ENDS[request.param], program, inputs, **tolerances)

    return run
