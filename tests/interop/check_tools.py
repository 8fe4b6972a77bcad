"""Holds Lazuli's exports against others' tools. `make interop` installs them and runs this."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import lazuli
import pytest
import torch
import torch_mlir.dialects.torch
import torch_mlir.fx
import torch_mlir.ir
import torchvision
from backend_choice import using
from export_models import MODELS, assert_near, logits_of
from hub import reachable
from jaxlib.mlir.dialects import stablehlo
from lazuli._bench.quantizing import statically_quantized
from named_cases import CASES
from outside_runners import RUNNERS, TOOLS, running_on
from quantized_models import Block, photographs, pretrained_resnet, quantized, relative_error

TARGETS = "linalg", "tosa", "stablehlo"
each_way = pytest.mark.parametrize(
    ("runner", "target"), [(name, target) for name, (_, all_) in RUNNERS.items() for target in all_]
)


def export_to(runner, target, model, inputs, **options):
    return running_on(runner, lazuli.export(model, inputs, target=target, **options), target)


@each_way
@pytest.mark.parametrize("name", MODELS)
def test_they_run_our_models(name, runner, target):
    model, inputs = MODELS[name]()
    assert_near(export_to(runner, target, model, inputs)(*inputs), logits_of(model, inputs))


@each_way
@pytest.mark.parametrize("name", CASES)
def test_they_run_our_named_ops(name, runner, target):
    layer, shape, _ = CASES[name]
    x = torch.randn(shape) * 4
    torch.testing.assert_close(export_to(runner, target, layer, (x,))(x), layer(x))


@each_way
def test_they_run_our_loops_and_masks(runner, target):
    layer, x, mask = torch.nn.LSTM(4, 30), torch.randn(20, 2, 4), torch.rand(20, 2, 30) > 0.5

    def program(x):
        return layer(x)[0].masked_fill(mask, 0)

    torch.testing.assert_close(export_to(runner, target, program, (x,))(x), program(x))


@each_way
@pytest.mark.parametrize(
    "scheme", ["static", "int4 weights", "dynamic int8", "dynamic int4 by rows"]
)
@torch.no_grad()
def test_they_run_our_quantized_models(scheme, runner, target):
    x = torch.randn(2, 3, 32, 32)
    if scheme == "static":
        model = statically_quantized(Block().eval(), (x,))
    else:
        model = quantized(torch.nn.Linear(32, 24), scheme)
    module = lazuli.export(model, (x,), target=target)
    own, found = module(x), running_on(runner, module, target)(x)
    assert relative_error(found, model(x)) < 5e-3
    # A row's largest element lies just between two steps, so any tool's rounding may move it.
    assert "dynamic" in scheme or relative_error(found, own) < 1e-5


@each_way
@pytest.mark.hub
@torch.no_grad()
def test_they_run_a_pretrained_resnet_in_int8(runner, target):
    x = photographs()[:1]
    model = statically_quantized(pretrained_resnet(), (x,))
    found = export_to(runner, target, model, (x,))(x)
    assert relative_error(found, model(x)) < 5e-2 and found.argmax() == model(x).argmax()


@pytest.mark.parametrize(("runner", "target"), [("xla", "stablehlo"), ("iree", "linalg")])
def test_they_run_kept_ops(runner, target):
    x, gelu = torch.randn(3, 4), torch.nn.GELU()
    torch.testing.assert_close(
        export_to(runner, target, gelu, (x,), keep=["aten::gelu"])(x), gelu(x)
    )


def test_iree_runs_loops_over_sizes_that_depend_on_the_data():
    def program(boxes, scores):
        return torchvision.ops.nms(boxes[scores > 0.3], scores[scores > 0.3], 0.3)

    corners = torch.rand(900, 2) * 90
    inputs = torch.cat([corners, corners + 14], 1), torch.randperm(900) / 900
    assert torch.equal(export_to("iree", "linalg", program, inputs)(*inputs), program(*inputs))


def test_tosa_breaks_no_require():
    def program(n, x):
        return n % (2**31 - 1), n // -n, x ** x.flip(0), torch.dropout(x.tanh(), 0.5, True)

    inputs = torch.tensor([2**31 - 2, 5]), torch.tensor([0, 2, torch.inf, -1, 0, -torch.inf])
    module, key = lazuli.export(program, inputs, target="tosa"), torch.tensor(12345)
    expected = module(*inputs, key)
    found = running_on("arm", module, "tosa")(*inputs, key)
    torch.testing.assert_close(found, expected, equal_nan=True)


@pytest.mark.parametrize("weights", ["embedded", "arguments"])
def test_stablehlo_becomes_a_portable_artifact(weights):
    def program(ids, x):
        x.contiguous().add_(1)
        return torch.dropout(torch.nn.functional.gelu(table(ids)), 0.5, True)

    table, inputs = torch.nn.Embedding(5, 3), (torch.tensor([1, 2]), torch.ones(2, 2))
    module = lazuli.export(program, inputs, None, "stablehlo", None, weights, keep=["aten::gelu"])
    assert stablehlo.serialize_portable_artifact_str(str(module), stablehlo.get_current_version())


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


@pytest.mark.parametrize("name", MODELS)
def test_we_run_what_torch_mlir_imports(name, tmp_path):
    model, inputs = MODELS[name]()
    path = tmp_path / "model.mlir"
    # Its importer does not find the buffers that a model does not save.
    for layer in model.modules():
        layer._non_persistent_buffers_set.clear()
    path.write_text(str(torch_mlir.fx.export_and_import(model, *inputs)))
    assert_near(lazuli.load(path)(*inputs), logits_of(model, inputs))
    for target in TARGETS:
        lowered = tmp_path / f"{target}.mlir"
        subprocess.run(["lazuli-opt", path, f"--torch-to-{target}", "-o", lowered], check=True)
        assert_near(lazuli.load(lowered)(*inputs), logits_of(model, inputs))


def test_an_op_that_torch_mlir_lacks_is_spelled_as_an_operator():
    context = torch_mlir.ir.Context()
    torch_mlir.dialects.torch.register_dialect(context)
    context.load_all_available_dialects()
    ours = [name for name in lazuli._C.signatures() if name.startswith(("aten::", "prim::"))]
    names = ["torch." + name.replace("::", ".") for name in ours]
    calls = "".join(f"{name} %x : !torch.int\n" for name in names)
    text = lazuli._C.Ir(f"func.func @main(%x: !torch.int) {{\n{calls}return\n}}", "").text()
    operators = re.findall(r'torch.operator "(.+?)"', text.decode())
    assert operators == [name for name in names if not context.is_registered_operation(name)]


@pytest.mark.parametrize("name", MODELS)
def test_torch_mlir_reads_our_torch_dialect(name):
    subprocess.run(
        [TOOLS / "iree-opt", "-o", "/dev/null"],
        input=str(lazuli.export(*MODELS[name]())),
        text=True,
        check=True,
    )
