"""Holds Lazuli's exports against others' tools. `make interop` installs them and runs this."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import iree.compiler
import iree.runtime
import lazuli
import numpy
import pytest
import torch
import torch_mlir.fx
from backend_choice import using
from export_models import MODELS, assert_near, logits_of
from hub import reachable

TOOLS = Path(sys.executable).parent
INPUT_TYPES = {"linalg": "none", "tosa": "tosa", "stablehlo": "stablehlo"}


def run_on_iree(module, target, inputs):
    flags = ["--iree-llvmcpu-target-cpu=host", "--iree-opt-const-eval=false"]
    code = iree.compiler.compile_str(
        str(module), target_backends=["llvm-cpu"], input_type=INPUT_TYPES[target], extra_args=flags
    )
    function = iree.runtime.load_vm_flatbuffer(code, driver="local-task")["main"]
    return torch.from_numpy(function(*arrays_for(target, inputs)).to_host().copy())


def arrays_for(target, inputs):
    return [(x.int() if target == "tosa" and x.dtype == torch.int64 else x).numpy() for x in inputs]


@pytest.mark.parametrize("target", INPUT_TYPES)
@pytest.mark.parametrize("name", ["bert", "resnet18"])
def test_iree_runs_our_exports(name, target):
    model, inputs = MODELS[name]()
    module = lazuli.export(model, inputs, target=target)
    assert_near(run_on_iree(module, target, inputs), logits_of(model, inputs))


@torch.no_grad()
def test_bert_infers_through_the_iree_example():
    example = Path(__file__).parents[2] / "examples" / "iree_backend.py"
    runpy.run_path(example)
    model, inputs = MODELS["bert"]()
    expected = logits_of(model, inputs)
    with using("iree"):
        assert_near(logits_of(torch.compile(model, backend="lazuli"), inputs), expected)
        assert_near(logits_of(model.to("lazy"), [x.to("lazy") for x in inputs]).cpu(), expected)
    reachable("google-bert/bert-base-uncased")
    assert "paris" in subprocess.check_output([sys.executable, example], text=True)


def test_arms_reference_model_runs_our_tosa(tmp_path):
    model, inputs = MODELS["gpt2"]()
    lazuli.export(model, inputs, target="tosa").save(tmp_path / "model.mlir")
    numpy.save(tmp_path / "input.npy", arrays_for("tosa", inputs)[0])

    def run(tool, *arguments):
        done = subprocess.run(
            [TOOLS / tool, *arguments], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr + done.stdout

    run(
        "tosa-opt",
        "model.mlir",
        "--tosa-serialize=tosa-flatbuffer-filename=model.tosa",
        "-o",
        "unused.mlir",
    )
    files = {
        "ifm_name": ["TosaInput_0"],
        "ifm_file": ["input.npy"],
        "ofm_name": ["TosaOutput_0"],
        "ofm_file": ["output.npy"],
    }
    (tmp_path / "desc.json").write_text(json.dumps({"tosa_file": "model.tosa"} | files))
    run("tosa_reference_model", "--test_desc=desc.json")
    assert_near(torch.from_numpy(numpy.load(tmp_path / "output.npy")), logits_of(model, inputs))


@pytest.mark.parametrize("name", MODELS)
def test_we_run_what_torch_mlir_imports(name, tmp_path):
    model, inputs = MODELS[name]()
    path = tmp_path / "model.mlir"
    # Its importer does not find the buffers that a model does not save.
    for layer in model.modules():
        layer._non_persistent_buffers_set.clear()
    path.write_text(str(torch_mlir.fx.export_and_import(model, *inputs)))
    assert_near(lazuli.load(path)(*inputs), logits_of(model, inputs))
    for target in INPUT_TYPES:
        lowered = tmp_path / f"{target}.mlir"
        subprocess.run(["lazuli-opt", path, f"--torch-to-{target}", "-o", lowered], check=True)
        assert_near(lazuli.load(lowered)(*inputs), logits_of(model, inputs))
