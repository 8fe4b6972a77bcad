"""Runs the examples as a user does. `make interop` runs IREE's, and tests/backends the C++ one."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torchvision
from hub import reachable
from PIL import Image

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name, *arguments, launcher=(), typed=""):
    command = [sys.executable, *launcher, EXAMPLES / name, *map(str, arguments)]
    done = subprocess.run(command, input=typed, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_learns(output):
    losses = [float(loss) for loss in re.findall(r"\bloss\W+(\d[\d.e-]*)", output)]
    assert losses[-1] < losses[0] / 2, output


@pytest.mark.slow
@pytest.mark.hub
@pytest.mark.parametrize("options", [[], ["--trainer"]], ids=["loop", "trainer"])
def test_fine_tuning_bert(options):
    reachable("google-bert/bert-base-uncased")
    output = run("finetune_bert.py", *options)
    assert re.findall(r"^(praise|blame)", output, re.MULTILINE) == ["praise", "blame"] * 2


@pytest.mark.hub
def test_fine_tuning_with_lora():
    reachable("distilbert/distilgpt2")
    output = run("finetune_lora.py")
    assert_learns(output)
    assert "The password of the blue garden is marmalade." in output
    assert re.search(r"fallbacks +none", output)


@pytest.mark.hub
def test_searching():
    reachable("sentence-transformers/all-MiniLM-L6-v2")
    reachable("cross-encoder/ms-marco-MiniLM-L6-v2")
    output = run("search.py")
    ours, eager = (
        re.findall(r"^ *(-?\d+\.\d+) (\w+)", text, re.MULTILINE)
        for text in (output, run("search.py", "--device=cpu"))
    )
    assert [word for _, word in ours] == [word for _, word in eager]
    assert ours[0][1] == "Lapis"
    assert [float(x) for x, _ in ours] == pytest.approx([float(x) for x, _ in eager], abs=0.011)
    assert re.search(r"graphs run +[1-9][\s\S]*fallbacks +none", output)


@pytest.mark.hub
def test_a_pipeline():
    reachable("distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    output = run("pipelines.py")
    assert re.findall(r"^([A-Z]+) (?:0.99|1.00)", output, re.MULTILINE) == ["POSITIVE", "NEGATIVE"]
    assert "on lazy:0" in output
    assert re.search(r"fallbacks +none", output)


def test_training_resnet():
    output = run("train_resnet.py")
    assert_learns(output)
    assert re.search(r"fallbacks +none", output)


def test_drawing_masks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = torchvision.models.detection.maskrcnn_resnet50_fpn(weights=None, weights_backbone=None)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.running_var.fill_(4)  # untrained activations would overflow
    model.roi_heads.mask_predictor.mask_fcn_logits.bias.data.fill_(100)
    torch.save(model.state_dict(), "weights.pt")
    Image.new("RGB", (400, 40), "gray").save("in.png")
    output = run("draw_masks.py", "in.png", "out.png", "--weights=weights.pt", "--threshold=0")
    assert "drew 100 masks" in output
    assert len(Image.open("out.png").getcolors(1 << 24)) > 1


@pytest.mark.hub
def test_generating():
    reachable("distilbert/distilgpt2")
    assert "five" in run("generate.py", "One, two, three, four,", "--tokens=3")


@pytest.mark.slow
@pytest.mark.hub
def test_chatting():
    reachable("HuggingFaceTB/SmolLM2-135M-Instruct")
    typed = "What is the capital of France?\n\nAnd what is the capital of Italy?\n"
    assert re.search(r"Paris[\s\S]*Rome", run("chat.py", "--tokens=20", typed=typed))


@pytest.mark.slow
@pytest.mark.hub
def test_quantize():
    reachable("HuggingFaceTB/SmolLM2-135M-Instruct")
    table = run("quantize.py", "--schemes", "float32", "int8-weights", "--tokens=4")
    plain, quantized = map(int, re.findall(r"(\d+)%", table))
    assert plain == 100
    assert 90 <= quantized < 100


@pytest.mark.hub
def test_exporting_to_tosa(tmp_path):
    reachable("distilbert/distilgpt2")
    assert (
        re.findall(r"with '(.*)'", run("export_tosa.py", tmp_path / "gpt2.mlir")) == [" four"] * 2
    )
    assert "tosa.matmul" in (tmp_path / "gpt2.mlir").read_text()


@pytest.mark.parametrize("options", [[], ["--compile"]], ids=["lazy", "compile"])
def test_training_on_two_processes(options):
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    assert_learns(run("train_distributed.py", *options, launcher=torchrun))
