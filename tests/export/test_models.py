import copy
import re

import lazuli
import pytest
import torch
import torch.nn.functional as F
import torchvision
import transformers
from export_models import MODELS, assert_near, logits_of, tokens
from hub import reachable
from lazuli._modules.module import TARGETS
from torch.utils._pytree import tree_leaves
from tosa_checks import assert_valid_tosa

aten = torch.ops.aten
each_target = pytest.mark.parametrize("target", TARGETS)


def export(model, inputs, target, **options):
    module = lazuli.export(model, inputs, target=target, **options)
    if target == "tosa":
        assert_valid_tosa(module)
    return module


@each_target
@pytest.mark.parametrize("name", MODELS)
def test_inference(name, target):
    model, inputs = MODELS[name]()
    assert_near(export(model, inputs, target)(*inputs), logits_of(model, inputs))


@pytest.mark.parametrize("target", ["torch", "linalg", "stablehlo"])
def test_bert_with_a_dynamic_batch_and_length(target):
    model, inputs = MODELS["bert"]()
    sizes = {0: torch.export.Dim("batch", max=64), 1: torch.export.Dim("length", max=512)}
    module = export(model, inputs, target, dynamic_shapes=(sizes, sizes))
    for inputs in tokens(2, 12), tokens(5, 31), tokens(1, 3):
        assert_near(module(*inputs), logits_of(model, inputs))
    with pytest.raises(RuntimeError, match=r"attention_mask.shape\[0\] is 3, but should equal"):
        module(tokens(2, 12)[0], tokens(3, 12)[1])


class Training(torch.nn.Module):
    def __init__(self, model, kind, **options):
        super().__init__()
        self.model, self.optimizer = model.train(), kind(model.parameters(), **options)

    def forward(self, labels, *inputs):
        self.optimizer.zero_grad()
        loss = F.cross_entropy(logits_of(self.model, inputs), labels)
        loss.backward()
        self.optimizer.step()
        return loss.detach()


@each_target
@pytest.mark.parametrize(
    ("name", "kind", "options"),
    [
        ("bert", torch.optim.AdamW, {"lr": 1e-3, "eps": 1e-4}),
        ("resnet18", torch.optim.SGD, {"lr": 1e-4, "momentum": 0.9}),
    ],
)
@pytest.mark.slow
def test_training_steps(name, kind, options, target):
    model, inputs = MODELS[name]()
    inputs = torch.arange(len(inputs[0])) % 2, *inputs
    step = Training(model, kind, **options)
    before = copy.deepcopy(step.state_dict())
    module = export(step, inputs, target, weights="arguments")
    torch.testing.assert_close(step.state_dict(), before, rtol=0, atol=0)
    for _ in range(2):
        torch.testing.assert_close(module(*inputs), step(*inputs), rtol=1e-3, atol=1e-4)

    def changes(state):
        return torch.cat([(state[key] - x).flatten() for key, x in before.items()])

    assert_near(changes(module.weights), changes(step.state_dict()), 1e-2)


def window(x, dim, start, length, step=1):
    shape, strides = list(x.shape), list(x.stride())
    offset = x.storage_offset() + start * strides[dim]
    shape[dim], strides[dim] = length, strides[dim] * step
    return x.as_strided(shape, strides, offset)


def slice_by_strides(x, dim=0, start=None, end=None, step=1):
    kept = range(x.shape[dim])[start:end:step]
    return window(x, dim, kept.start, len(kept), step)


def split_by_strides(x, length, dim=0):
    return [slice_by_strides(x, dim, at, at + length) for at in range(0, x.shape[dim], length)]


AS_STRIDED = {
    aten.slice.Tensor: slice_by_strides,
    aten.select.int: lambda x, dim, index: window(x, dim, index % x.shape[dim], 1).squeeze(dim),
    aten.split.Tensor: split_by_strides,
}


@pytest.mark.hub
def test_distilgpt2_in_tosa_also_from_as_strided():
    name = reachable("distilbert/distilgpt2")
    model = transformers.AutoModelForCausalLM.from_pretrained(name, use_cache=False).eval()
    inputs = (torch.randint(50_000, (1, 16)),)
    plain = torch.export.export(model, inputs)
    strided = plain.run_decompositions(AS_STRIDED)
    assert strided.graph.find_nodes(op="call_function", target=aten.as_strided.default)
    gathers = []
    for program in plain, strided:
        module = export(program, (), "tosa", weights="arguments")
        assert_near(module(*inputs), logits_of(model, inputs))
        gathers.append(str(module).count("tosa.gather"))
    assert gathers[1] <= gathers[0]


def test_an_empty_key_value_cache_is_no_empty_tensor_in_tosa():
    model, inputs = MODELS["gpt2"]()
    module = export(lambda x: model(x, use_cache=True).logits, inputs, "tosa")
    assert_near(module(*inputs), logits_of(model, inputs))


@each_target
@torch.no_grad()
def test_the_parts_of_mask_rcnn(target):
    model = torchvision.models.detection.maskrcnn_resnet50_fpn(
        weights=None, weights_backbone=None, num_classes=3
    ).eval()
    heads = model.roi_heads

    def parts(image, for_boxes, for_masks):
        features = list(model.backbone(image).values())
        boxes = heads.box_predictor(heads.box_head(for_boxes))
        masks = heads.mask_predictor(heads.mask_head(for_masks))
        return features, model.rpn.head(features), boxes, masks

    inputs = torch.rand(1, 3, 64, 64), torch.randn(2, 256, 7, 7), torch.randn(1, 256, 14, 14)
    found = export(parts, inputs, target, weights="arguments")(*inputs)
    for actual, expected in zip(found, tree_leaves(parts(*inputs)), strict=True):
        assert_near(actual, expected)


@pytest.mark.parametrize("target", TARGETS[1:])
def test_a_target_holds_only_upstream_dialects(target):
    text = str(lazuli.export(*MODELS["bert"](), target=target, weights="arguments"))
    linalg = {"linalg", "arith", "math", "tensor", "scf", "cf"}
    found = set(re.findall(r'(?m)^ *(?:%\S+ = )?"?(\w+)\.\w', text))
    assert target in found
    assert found <= {"func", *(linalg if target == "linalg" else [target])}
