"""Builds each model of the benchmark's suite and an int4 language model, and runs `lazuli-run`."""

import argparse
import sys

import lazuli
import torch
from built_files import Built
from interop.suite import in_order_of, is_as_good_as_eager, relative_error
from lazuli._bench import cases, quantizing
from lazuli._bench.onnx_peers import Flat
from lazuli._bench.suite import GENERATORS, SUITE
from torch.export import Dim

QUANTIZED = "llama_135m_int4"
# Their images must have the example's size.
ONLY_THE_BATCH = "timm_vision_transformer", "hf_Whisper", "alexnet", "vgg16"


def resized(x, name, batch, shorter):
    x = torch.cat([x, x.flip(-1), x.roll(1, -1)])[:batch]
    if name in ONLY_THE_BATCH:
        return x
    return x[:, :-shorter] if x.dim() == 2 else x[..., :-shorter, : -2 * shorter]


@torch.no_grad()
def detection_verdict(name):
    """It exports for one size of image. Another image follows, and then no detection."""
    case = cases.load(name, "eval")
    built, errors = Built(lazuli.export(case.model, case.args), by_command=True), []
    for image in case.args[0], case.args[0].flip(1) * 0.8:
        expected = case.model(image)
        found = in_order_of(expected.values(), built(image))
        errors.append(relative_error(found, expected))
        if len(errors) == 1:
            is_right = errors[0] <= 1e-4 or is_as_good_as_eager(name, found, expected)
    case.model.model.roi_heads.score_thresh = 2
    nothing = Built(lazuli.export(case.model, case.args), by_command=True)(*case.args)
    is_right &= [x.shape for x in nothing] == [x.shape for x in case.model(*case.args).values()]
    return is_right and errors[1] <= 10 * max(errors[0], 1e-5), errors


@torch.no_grad()
def verdict(name):
    """Whether it is right, and its errors at two sets of sizes that are not the example's."""
    if name == "vision_maskrcnn":
        return detection_verdict(name)
    if name == QUANTIZED:
        case = GENERATORS["llama_135m"](False)
        case.model.config.use_cache = False
        quantizing.quantized(case.model.eval(), "int4", case.args, case.kwargs)
    else:
        case = cases.load(name, "eval")
    model, inputs = Flat(case).eval(), cases.tensors_in((case.args, case.kwargs))
    example = [torch.cat([x, x])[:2] for x in inputs]
    shapes = torch.export.ShapesCollection()
    for x in example:
        shapes[x] = dict.fromkeys(range(1 if name in ONLY_THE_BATCH else x.dim()), Dim.AUTO)
    built = Built(lazuli.export(model, example, dynamic_shapes=shapes), by_command=True)
    errors = []
    for sizes in (1, 9), (3, 21):
        others = [resized(x, name, *sizes) for x in inputs]
        errors.append(relative_error(built(*others), model(*others)))
    return max(errors) <= (5e-2 if name == QUANTIZED else 1e-4), errors


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    everything = [*SUITE, QUANTIZED]
    parser.add_argument("--models", nargs="+", choices=everything, default=everything)
    are_right = []
    for name in parser.parse_args().models:
        is_right, errors = verdict(name)
        print(name, *(f"{error:.0e}" for error in errors), "" if is_right else "WRONG", flush=True)
        are_right.append(is_right)
    sys.exit(not all(are_right))


if __name__ == "__main__":
    main()
