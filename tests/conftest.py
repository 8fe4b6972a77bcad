import lazuli
import pytest
import torch
import torch._lazy.metrics
from front_ends import FRONT_ENDS, check_against_eager
from lazuli import _C


@pytest.fixture(autouse=True, scope="session")
def empty_disk_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LAZULI_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))
        yield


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


@pytest.fixture
def plan_for_threads():
    """Sets the number of threads for one test. A plan depends on it, so it forgets the graphs."""
    before = torch.get_num_threads()

    def use(count):
        torch.set_num_threads(count)
        _C.set_optimizing(True)

    yield use
    torch.set_num_threads(before)


def pytest_generate_tests(metafunc):
    if "front_end" in metafunc.fixturenames:
        is_about_lazy = metafunc.definition.path.parent.name == "lazy"
        metafunc.parametrize(
            "front_end", [name for name in FRONT_ENDS if "lazy" in name or not is_about_lazy]
        )


@pytest.fixture
def check(front_end):
    """`check(program, *inputs)` holds a program against eager, once for each way of running it."""

    def run(program, *inputs, **tolerances):
        check_against_eager(FRONT_ENDS[front_end], program, inputs, **tolerances)

    return run
