"""Exports each model of the benchmark's suite to each target, and runs it on IREE."""

import argparse
import sys

import lazuli
import torch
from lazuli._bench import cases
from lazuli._bench.suite import SUITE
from outside_runners import RUNNERS, running_on

TARGETS = RUNNERS["iree"][1]
# The only refusals that pass.
LIMITS = {
    ("vision_maskrcnn", "stablehlo"): {"StableHLO has no sizes that depend on the data"},
    ("vision_maskrcnn", "tosa"): {"TOSA has no dynamic sizes", "TOSA has no float64"},
}


def relative_error(found, expected):
    pairs = list(zip(cases.tensors_in(found), cases.tensors_in(expected), strict=True))
    assert all(
        (a.shape, a.is_floating_point()) == (b.shape, b.is_floating_point()) for a, b in pairs
    )
    return max(float((a.double() - b).norm() / b.double().norm()) for a, b in pairs)


def in_order_of(expected, found):
    """Detections are sorted by scores, which may differ by no more than rounding."""
    keys = [
        torch.cat([boxes.float(), labels[:, None] * 1e3], 1)
        for boxes, labels, *_ in (expected, found)
    ]
    order = torch.cdist(*keys, p=1).argmin(1)
    return [x[order] for x in found]


def is_as_good_as_eager(name, found, expected):
    """Within ten times eager's own distance from float64."""
    case = cases.load(name, "eval")
    truth = case.model.double()(
        *(x.double() if x.is_floating_point() else x for x in case.args), **case.kwargs
    )
    if isinstance(truth, dict):
        found, expected = (in_order_of(truth.values(), each) for each in (found, expected.values()))
    return relative_error(found, truth) <= 10 * relative_error(expected, truth)


@torch.no_grad()
def verdicts(name, targets):
    """Whether each target is right, and what to say of it."""
    case = cases.load(name, "eval")
    expected = case.model(*case.args, **case.kwargs)
    for target in targets:
        try:
            module = lazuli.export(case.model, case.args, case.kwargs, target)
        except NotImplementedError as refusal:
            causes = {line.rpartition(": ")[2] for line in str(refusal).splitlines()[1:]}
            yield causes == LIMITS.get((name, target)), f"refused: {'; '.join(sorted(causes))}"
            continue
        found = running_on("iree", module, target)(*case.args, **case.kwargs)
        if isinstance(expected, dict):
            found = in_order_of(expected.values(), found)
        error = relative_error(found, expected)
        yield error <= 1e-4 or is_as_good_as_eager(name, found, expected), f"{error:.0e}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=SUITE, default=list(SUITE))
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=TARGETS)
    options = parser.parse_args()
    print(f"| Error against eager | {' | '.join(options.targets)} |")
    print("| --- " * (1 + len(options.targets)) + "|")
    is_right = True
    for name in options.models:
        passed, texts = zip(*verdicts(name, options.targets), strict=True)
        print(f"| `{name}` | {' | '.join(texts)} |", flush=True)
        is_right &= all(passed)
    sys.exit(not is_right)


if __name__ == "__main__":
    main()
