import copy
import io

import lazuli
import pytest
import torch
import transformers
from counters import count
from lazuli._bench.quantizing import statically_quantized
from quantized_models import (
    ASYMMETRIC,
    CONFIGS,
    Block,
    PerGroup,
    ao,
    photographs,
    pretrained_resnet,
    quantized,
    relative_error,
)
from torch import nn
from torchao.quantization.pt2e import quantize_pt2e
from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86
from torchao.quantization.qat import QATConfig

each_scheme = pytest.mark.parametrize("scheme", CONFIGS)
each_way = pytest.mark.parametrize("way", ["lazy", "compile"])


def runner(model, way):
    if way == "compile":
        torch.compiler.reset()
        return torch.compile(model, backend="lazuli", fullgraph=True)
    moved = copy.deepcopy(model).to("lazy")
    return lambda *inputs: moved(*(x.to("lazy") for x in inputs)).cpu()


def quantized_steps(profile):
    return sum(kernel.calls for kernel in profile.kernels if " quantized " in kernel.name)


@each_way
@each_scheme
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@torch.no_grad()
def test_a_layer_gives_eagers_results_from_its_integers(way, scheme, dtype):
    layer = quantized(nn.Sequential(nn.Linear(96, 40, dtype=dtype), nn.ReLU()), scheme)
    run = runner(layer, way)
    for shape in (1, 1, 96), (2, 9, 96), (2, 17, 96), (2, 30, 96):
        x = torch.randn(shape, dtype=dtype)
        with lazuli.profile() as profile:
            found = run(x)
        assert relative_error(found, layer(x)) < (1e-6 if dtype == torch.float32 else 1e-2)
        assert quantized_steps(profile) == 1


@each_scheme
@torch.no_grad()
def test_a_checkpoint_saves_and_loads_on_the_lazy_device(scheme):
    model, other = (quantized(nn.Linear(64, 32), scheme).to("lazy") for _ in range(2))
    x = torch.randn(3, 64).to("lazy")
    expected = model(x).cpu()
    assert not torch.equal(other(x).cpu(), expected)
    torch.save(model.state_dict(), file := io.BytesIO())

    def saved(**options):
        return torch.load(io.BytesIO(file.getvalue()), **options)

    other.load_state_dict(saved())
    assert torch.equal(other(x).cpu(), expected)
    plain = nn.Linear(64, 32)
    plain.load_state_dict(saved(map_location="lazy"), assign=True)
    assert torch.equal(plain(x).cpu(), expected)
    plain.load_state_dict(saved(), assign=True)
    torch.testing.assert_close(plain(x.cpu()), expected)
    torch.testing.assert_close(model.cpu()(x.cpu()), expected)


@each_scheme
@torch.no_grad()
def test_a_copy_on_the_lazy_device_has_weights_of_its_own(scheme):
    model, x = quantized(nn.Linear(64, 32), scheme).to("lazy"), torch.randn(3, 64).to("lazy")
    expected, twin = model(x).cpu(), copy.deepcopy(model)
    model.weight.qdata.zero_()
    assert torch.equal(twin(x).cpu(), expected)
    assert not torch.equal(model(x).cpu(), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("mapping", ao.MappingType.__members__.values(), ids=str)
@pytest.mark.parametrize("block", [(1, 1, 24), (1, 3, 8), (2, 6, 24), (1, 1, 1)], ids=str)
@pytest.mark.parametrize(
    "grid", [(torch.int8, -8, 7), (torch.uint8, None, None), (torch.uint4, None, None)], ids=str
)
@pytest.mark.parametrize("keepdim", [False, True])
def test_torchaos_own_ops_are_eagers_to_the_bit(dtype, mapping, block, grid, keepdim):
    def program(x):
        scale, zero = ao.choose_qparams_affine(x, mapping, block, *grid, keepdim=keepdim)
        if block == (1, 1, 1):
            return scale, zero
        integers = ao.quantize_affine(x, block, scale, zero, *grid)
        return (
            scale,
            zero,
            integers,
            ao.dequantize_affine(integers, block, scale, zero, *grid, output_dtype=dtype),
        )

    x = torch.randn(2, 6, 24).to(dtype)
    x[0, :3], x[1, 0] = 0, x[1, 0].abs()
    if block == (1, 1, 1) and keepdim:
        with pytest.raises(RuntimeError):
            program(x.to("lazy"))
        return
    torch.testing.assert_close([y.cpu() for y in program(x.to("lazy"))], program(x), rtol=0, atol=0)


def test_a_layer_is_traced_in_few_ops_and_one_graph():
    for scheme in "dynamic int4", "dynamic int8":
        layer = quantized(nn.Linear(64, 64), scheme).to("lazy")
        torch._lazy.metrics.reset()
        with torch.no_grad():
            layer(layer(torch.randn(8, 64).to("lazy"))).cpu()
        assert count("lazy::quantize_affine") == 2 and not count("lazy::round")
        assert count("UncachedCompile") + count("CachedCompile") == 1


@each_way
@pytest.mark.parametrize("scheme", ["int8 weights", "int4 weights"])
def test_gradients_pass_through_a_frozen_layer(way, scheme):
    model = nn.Sequential(nn.Linear(8, 64), quantized(nn.Linear(64, 32), scheme))
    twin, x = copy.deepcopy(model), torch.randn(5, 8)
    model(x).square().sum().backward()
    run = twin.to("lazy") if way == "lazy" else runner(twin, way)
    run(x.to(twin[0].weight.device)).square().sum().backward()
    torch.testing.assert_close(twin[0].weight.grad.cpu(), model[0].weight.grad)


@each_way
@torch.no_grad()
def test_an_embedding_dequantizes_only_its_rows(way):
    table = nn.Embedding(4000, 64)
    config = ao.IntxWeightOnlyConfig(torch.int4, PerGroup(32), ASYMMETRIC)
    ao.quantize_(table, config, lambda *_: True)
    run, ids = runner(table, way), torch.tensor([[5, 3999, 0]])
    with lazuli.profile() as profile:
        assert torch.equal(run(ids), table(ids))
    assert sum(kernel.bytes for kernel in profile.kernels) < 4000 * 64
    with pytest.raises(IndexError):
        run(ids + 1)


@pytest.mark.parametrize("scheme", ["int8 weights", "dynamic int8", "dynamic int4"])
@torch.no_grad()
def test_a_captured_decoder_replays(scheme):
    config = transformers.LlamaConfig(
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=4,
        vocab_size=200,
        eos_token_id=None,
    )
    model, prompt = quantized(transformers.LlamaForCausalLM(config), scheme), torch.arange(9)[None]
    options = {"max_new_tokens": 10, "do_sample": False}
    options["cache_implementation"] = "static"
    expected = model.to("lazy").generate(prompt.to("lazy"), **options).cpu()
    model.forward = lazuli.capture(model.forward)
    found = model.generate(prompt.to("lazy"), **options)
    assert torch.equal(found.cpu(), expected) and count("Replayed") >= 4


@each_way
@torch.no_grad()
def test_static_quantization_runs_on_integers(way):
    x = torch.randn(2, 3, 32, 32)
    model = statically_quantized(Block().eval(), (x,))
    run = runner(model, way)
    with lazuli.profile() as profile:
        assert relative_error(run(x), model(x)) < 1e-3
    assert quantized_steps(profile) == 4


@each_way
@pytest.mark.hub
@torch.no_grad()
def test_a_pretrained_resnet_in_int8(way):
    x = photographs()
    model = statically_quantized(pretrained_resnet(), (x,))
    found, expected = runner(model, way)(x), model(x)
    assert relative_error(found, expected) < 5e-2
    assert torch.equal(found.argmax(1), expected.argmax(1))


def check_training(model, x, way):
    def losses(model, run, x):
        optimizer = torch.optim.SGD(model.parameters(), 0.05)
        for _ in range(3):
            optimizer.zero_grad()
            (loss := run(x).square().mean()).backward()
            optimizer.step()
            yield loss.item()

    twin = copy.deepcopy(model).to("lazy" if way == "lazy" else "cpu")
    run = twin if way == "lazy" else torch.compile(twin, backend="lazuli")
    found = list(losses(twin, run, x.to("lazy") if way == "lazy" else x))
    assert found == pytest.approx(list(losses(model, model, x)), rel=5e-3) and found[2] < found[0]


@each_way
def test_quantization_aware_training_of_layers(way):
    model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 8))
    ao.quantize_(model, QATConfig(CONFIGS["dynamic int4"], step="prepare"))
    check_training(model, torch.randn(6, 64), way)


@each_way
def test_quantization_aware_training_of_an_exported_model(way):
    x = torch.randn(4, 3, 16, 16)
    config = x86.get_default_x86_inductor_quantization_config(is_qat=True)
    model = torch.export.export(Block(), (x,), strict=True).module()
    model = quantize_pt2e.prepare_qat_pt2e(model, x86.X86InductorQuantizer().set_global(config))
    if way == "compile":
        model(x)  # Dynamo cannot trace the call that gives the observers their sizes
    check_training(model, x, way)


@each_way
@pytest.mark.usefixtures("fallbacks")
@pytest.mark.filterwarnings("ignore")
@torch.no_grad()
def test_an_unknown_scheme_is_right_and_counted(way):
    class Packed(nn.Module):
        def __init__(self):
            super().__init__()
            nibbles = torch.randint(16, (32, 64), dtype=torch.int32)
            self.weight = nn.Buffer(torch._convert_weight_to_int4pack_for_cpu(nibbles, 1))
            self.parameters_by_group = nn.Buffer(torch.rand(2, 32, 2))

        def forward(self, x):
            return torch._weight_int4pack_mm_for_cpu(x, self.weight, 32, self.parameters_by_group)

    model, x = Packed(), torch.randn(3, 64)
    torch.testing.assert_close(runner(model, way)(x), model(x))
    assert count("aten::_weight_int4pack_mm_for_cpu")
