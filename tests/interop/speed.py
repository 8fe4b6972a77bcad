"""How fast IREE runs Lazuli's modules, against torch-mlir's. `make interop` runs this."""

import argparse
import re
import statistics
import sys
import time

import lazuli
import torch
import torch_mlir.fx
import torchvision
import transformers
from export_models import assert_near
from outside_runners import compile_for_iree

ROUNDS = 9
OUTPUT_TYPES = {"linalg": "linalg-on-tensors", "tosa": "tosa", "stablehlo": "stablehlo"}


class Logits(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids):
        return self.model(ids).logits


def image_model(kind):
    model, image = kind(), torch.randn(1, 3, 224, 224)
    # Without statistics that fit, the activations of random weights would fade away.
    torch.optim.swa_utils.update_bn([torch.randn(4, 3, 224, 224)], model)
    return model, image


def text_model(kind, config):
    return Logits(kind(config)), torch.randint(30000, (1, 128))


MODELS = {
    "ResNet-18": lambda: image_model(torchvision.models.resnet18),
    "MobileNetV2": lambda: image_model(torchvision.models.mobilenet_v2),
    "BERT": lambda: text_model(
        transformers.BertForSequenceClassification, transformers.BertConfig()
    ),
    "DistilGPT2": lambda: text_model(
        transformers.GPT2LMHeadModel, transformers.GPT2Config(n_layer=6, use_cache=False)
    ),
}


def count_ops(text):
    """Those of the first function, but for constants and what is inside another op."""
    main = text.partition("module @checks")[0]
    names = re.findall(r'(?m)^ {4}%\S+ = "?([\w.]+)', main)
    return sum("const" not in name and name != "tensor.empty" for name in names)


def prepare(text, target, x, expected):
    """Its count of ops, and a call that has given eager's result."""
    arrays = [(x.int() if re.search(r"%arg0: tensor<\w+xi32>", text) else x).numpy()]
    run = compile_for_iree(text, target)
    assert_near(torch.from_numpy(run(arrays)[0].copy()), expected, 1e-3)
    return count_ops(text), lambda: run(arrays)


def milliseconds(call):
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1000


def row(name, target):
    torch.manual_seed(0)
    model, x = MODELS[name]()
    expected = model.eval()(x).detach()
    sides = [prepare(str(lazuli.export(model, (x,), target=target)), target, x, expected)]
    # Its importer does not find the buffers that a model does not save.
    for layer in model.modules():
        layer._non_persistent_buffers_set.clear()
    failure = "does not export"
    try:
        module = torch_mlir.fx.export_and_import(model, x, output_type=OUTPUT_TYPES[target])
        # IREE's MLIR has another syntax for TOSA.
        text = module.operation.get_asm(print_generic_op_form=target == "tosa")
        failure = "IREE fails, or is wrong"
        sides.append(prepare(text, target, x, expected))
    except Exception as error:
        print(f"torch-mlir, {name}, {target}: {str(error)[:600]}", file=sys.stderr)
        ours = statistics.median(milliseconds(sides[0][1]) for _ in range(ROUNDS))
        return sides[0][0], failure, f"{ours:.0f}", "", ""
    rounds = [[milliseconds(call) for _, call in sides] for _ in range(ROUNDS)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    return sides[0][0], sides[1][0], f"{ours:.0f}", f"{theirs:.0f}", f"{theirs / ours:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--targets", nargs="+", choices=OUTPUT_TYPES, default=list(OUTPUT_TYPES))
    options = parser.parse_args()
    print("| Model | Target | Ops: Lazuli | torch-mlir | ms: Lazuli | torch-mlir | Speed |")
    print("| --- " * 7 + "|")
    for name in options.models:
        for target in options.targets:
            print(f"| {' | '.join(map(str, (name, target, *row(name, target))))} |", flush=True)


if __name__ == "__main__":
    main()
