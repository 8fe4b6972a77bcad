import pytest
import torch


def falls_back():
    return torch.linalg.eigvalsh(torch.eye(2).to("lazy")).tolist() == [1, 1]


@pytest.mark.filterwarnings("ignore:Lazuli cannot compile")
@pytest.mark.parametrize("setting", ["", "0", "false", "OFF", " False\n"])
def test_a_switch_is_off(setting, monkeypatch):
    monkeypatch.setenv("LAZULI_STRICT", setting)
    assert falls_back()


@pytest.mark.parametrize("setting", ["1", "True", " on "])
def test_a_switch_is_on(setting, monkeypatch):
    monkeypatch.setenv("LAZULI_STRICT", setting)
    with pytest.raises(NotImplementedError, match="forbids"):
        falls_back()


@pytest.mark.parametrize("name", ["LAZULI_STRICT", "LAZULI_EXACT"])
def test_another_setting_is_refused_and_loses_nothing(name, monkeypatch):
    x = torch.ones(2, device="lazy") + 1
    monkeypatch.setenv(name, "maybe")
    with pytest.raises(RuntimeError, match=f'{name} is set to "maybe"'):
        x.cpu()
    with pytest.raises(RuntimeError, match=f'{name} is set to "maybe"'):
        torch.compile(lambda y: y.cos() - 0.123, backend="lazuli")(torch.ones(2))
    monkeypatch.delenv(name)
    assert x.tolist() == [2, 2]
