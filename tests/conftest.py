from pathlib import Path

import backend_choice
import lazuli
import pytest
import torch
import torch._lazy.metrics
from front_ends import FRONT_ENDS, check_against_eager
from lazuli import _C


def pytest_addoption(parser):
    parser.addoption("--backend", help="a name, a library, or a Python file that registers one")
    parser.addoption("--expected-failures", help="a file with the names of tests that must fail")
    parser.addoption("--one-in", type=int, help="run only one test in so many")


def pytest_configure(config):
    if backend := config.getoption("backend"):
        try:
            backend_choice.select(backend)
        except (OSError, RuntimeError, ValueError) as error:
            raise pytest.UsageError(error) from None


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if every := config.getoption("one_in"):
        items[:] = items[::every]
    known = Path(__file__).with_name("backends") / f"{config.getoption('backend')}-failures.txt"
    if path := config.getoption("expected_failures") or (known.is_file() and known):
        try:
            backend_choice.expect_failures(items, path)
        except (OSError, UnicodeError) as error:
            raise pytest.UsageError(f"cannot read {path}: {error}") from None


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
    """Sets the number of threads for one test, whose graphs are all planned anew."""
    before = torch.get_num_threads()

    def use(count):
        torch.set_num_threads(count)
        _C.forget_graphs()

    yield use
    torch.set_num_threads(before)


def pytest_generate_tests(metafunc):
    if "front_end" in metafunc.fixturenames:
        names = ["lazy", "compile"] if metafunc.config.getoption("backend") else FRONT_ENDS
        is_about_lazy = metafunc.definition.path.parent.name == "lazy"
        metafunc.parametrize("front_end", [n for n in names if "lazy" in n or not is_about_lazy])


@pytest.fixture
def check(front_end):
    """`check(program, *inputs)` holds a program against eager, once for each way of running it."""

    def run(program, *inputs, **tolerances):
        check_against_eager(FRONT_ENDS[front_end], program, inputs, **tolerances)

    return run
