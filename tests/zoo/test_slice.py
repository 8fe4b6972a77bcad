"""A slice of `make zoo`."""

import pytest

from zoo.judge import MAKERS, Runner, judge, verdict

LAZY = [
    *list(MAKERS)[::12],
    *(f"transformers/{name}" for name in ("deepseek_v2", "fnet", "mixtral", "wav2vec2", "xlnet")),
    "timm/repghostnet_050",
]


@pytest.mark.parametrize("name", dict.fromkeys(LAZY))
def test_on_the_lazy_device(name):
    assert judge(name, "lazy")["lazy"]["verdict"] == "compiled"


@pytest.mark.parametrize("tracer", ["compile", "export"])
@pytest.mark.parametrize("name", ["transformers/fnet", "transformers/mixtral", "diffusers/dit"])
def test_through_a_tracer(name, tracer):
    found = judge(name, tracer)
    assert {way["verdict"] for way in found.values()} == {"compiled"}, found


def test_the_judge_sees_a_small_error_in_the_gradients():
    specimen = MAKERS["torchvision/squeezenet"]()
    runner = Runner(specimen)
    for weight in runner.model.parameters():
        weight.register_hook(lambda grad: grad * 1.001)
    assert verdict(specimen, lambda: runner, [Runner.step])["verdict"] == "wrong"
