"""Runs one architecture through one front end, and holds it against eager."""

import contextlib
import copy
import functools
import io
import itertools
import math
import re
import warnings

import torch
import torch._lazy.metrics
from counters import count
from lazuli._export import lowering, model_tracing
from torch.utils._pytree import tree_leaves

from zoo import from_diffusers, from_timm, from_torchvision, from_transformers

MAKERS = {
    f"{source.__name__.removeprefix('zoo.from_')}/{name}": make
    for source in (from_transformers, from_timm, from_torchvision, from_diffusers)
    for name, make in source.MAKERS.items()
}
TARGETS = ["linalg", "stablehlo"]
# Of the relative L2 norm, and as a multiple of eager's own error.
TOLERANCE, ROUNDING_ALLOWANCE = 1e-4, 10
MOST_REDRAWS = 8


class Runner:
    """A copy of a model in one way of running it. `place` moves a model or a tensor."""

    def __init__(self, specimen, place=lambda x: x, wrap=lambda model: model):
        self.model, self.place = place(copy.deepcopy(specimen.model)), place
        self.forward = wrap(self.model)

    @torch.no_grad()
    def infer(self, inputs):
        self.model.eval()
        return [[y.cpu() for y in tree_leaves(self.forward(*map(self.place, inputs)))]]

    def step(self, inputs):
        """The results, and the gradients."""
        self.model.train().zero_grad()
        results = self.forward(*map(self.place, inputs))
        sum(y.sin().mean() for y in results if y.requires_grad).backward()
        weights = self.model.parameters()
        gradients = [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
        return [y.detach().cpu() for y in results], [each.cpu() for each in gradients]


def distance(found, wanted):
    if [x.shape for x in found] != [x.shape for x in wanted]:
        return math.inf
    a, b = (torch.cat([torch.zeros(1), *(x.flatten() for x in y)]) for y in (found, wanted))
    error = torch.where((a == b) | (a.isnan() & b.isnan()), 0, a - b).double().norm()
    return float(error / b.nan_to_num(0, 0, 0).double().norm()) if error else 0.0


def in_float64(x):
    return x if torch.is_tensor(x) and not x.is_floating_point() else x.double()


def redrawn(inputs):
    """Other values of the same kind."""
    first, *rest = inputs
    if first.is_floating_point():
        return first + 0.01 * torch.randn_like(first), *rest
    return first[:, torch.randperm(first.shape[1])], *rest


class Truth:
    def __init__(self, specimen):
        self.specimen, self.eager = specimen, Runner(specimen)
        self.redraws = 0

    def _exact(self, action, inputs):
        try:
            return action(Runner(self.specimen, in_float64), inputs)
        except RuntimeError:  # it names float32 itself
            return action(self.eager, inputs)

    def _differences(self, runner, action, inputs):
        exact = functools.cache(lambda: self._exact(action, inputs))
        pairs = zip(action(runner, inputs), action(self.eager, inputs), strict=True)
        for i, (ours, eager) in enumerate(pairs):
            if [x.dtype for x in ours] != [x.dtype for x in eager]:
                yield "results", "have other dtypes"
            if not distance(ours, eager) <= TOLERANCE:
                error, own = distance(ours, exact()[i]), distance(eager, exact()[i])
                if not error <= max(TOLERANCE, ROUNDING_ALLOWANCE * own) or error == math.inf:
                    part = ("results", "gradients")[i]
                    yield part, f"are {error:.1e} from float64's, and eager's {own:.1e}"

    def difference(self, runner, actions):
        for action, inputs in itertools.product(actions, self.specimen.calls):
            found = dict(self._differences(runner, action, inputs))
            # Where a ReLU's input is within rounding of zero, both its gradients are right. Other
            # values have other ties, but a fault stays.
            for _ in range(MOST_REDRAWS):
                if list(found) == ["gradients"]:
                    self.redraws += 1
                    found = dict(self._differences(runner, action, redrawn(inputs)))
            for part, how in found.items():
                return f"{action.__name__} at {list(inputs[0].shape)}: the {part} {how}"
        return None


def describe(error):
    lines = [line for line in str(error).splitlines() if line != "Lazuli cannot export:"]
    return f"{type(error).__name__}: {' '.join(lines[:2])[:400]}"


def is_right(specimen, make_runner, actions):
    """Tracing alone changes the results of a model that takes another path for it."""
    try:
        return not Truth(specimen).difference(make_runner(), actions)
    except Exception:
        return False


def verdict(specimen, make_runner, actions, pytorch_is_right=lambda: True):
    torch._lazy.metrics.reset()
    truth = Truth(specimen)
    try:
        difference = truth.difference(make_runner(), actions)
    except Exception as error:
        kind = "refused" if pytorch_is_right() else "beyond PyTorch"
        return {"verdict": kind, "reason": describe(error)}
    if difference and not pytorch_is_right():
        return {"verdict": "beyond PyTorch", "reason": difference}
    fallen = [n for n in torch._lazy.metrics.counter_names() if re.match(r"(?!lazy::)\w+::", n)]
    return {
        "verdict": "wrong" if difference else "fallback" if fallen else "compiled",
        "reason": difference or ", ".join(sorted(fallen)),
        "compiles": count("UncachedCompile"),
        "redraws": truth.redraws,
    }


BOTH = Runner.infer, Runner.step


def judge_lazy(specimen):
    return {"lazy": verdict(specimen, lambda: Runner(specimen, lambda x: x.to("lazy")), BOTH)}


def judge_compile(specimen):
    def compiled(model, backend):
        torch.compiler.reset()
        function = torch.compile(model, backend=backend)

        def forward(*inputs):
            for x, dims in zip(inputs, specimen.changing_dims(), strict=True):
                torch._dynamo.maybe_mark_dynamic(x, dims)
            return function(*inputs)

        return forward

    def runner(backend):
        return Runner(specimen, wrap=functools.partial(compiled, backend=backend))

    by_pytorch = functools.partial(is_right, specimen, lambda: runner("aot_eager"), BOTH)
    return {"compile": verdict(specimen, lambda: runner("lazuli"), BOTH, by_pytorch)}


def judge_export(specimen):
    model, example = copy.deepcopy(specimen.model).eval(), specimen.calls[1]
    shapes = (tuple(dict.fromkeys(d, torch.export.Dim.AUTO) for d in specimen.changing_dims()),)
    try:
        trace = lowering.functionalized(model_tracing.trace(model, example, {}, shapes))
    except Exception as error:
        trace = error

    def runner(target):
        if isinstance(trace, Exception):
            raise trace
        return Runner(specimen, wrap=lambda _: lowering.lower(trace, target, embed=False))

    @torch.no_grad()
    def pytorchs_runner():
        theirs = torch.export.export(model, example, dynamic_shapes=shapes).module()
        return Runner(specimen, wrap=lambda _: theirs)

    by_pytorch = functools.cache(lambda: is_right(specimen, pytorchs_runner, [Runner.infer]))
    return {
        target: verdict(specimen, functools.partial(runner, target), [Runner.infer], by_pytorch)
        for target in TARGETS
    }


JUDGES = {"lazy": judge_lazy, "compile": judge_compile, "export": judge_export}


def judge(name, front_end, always_resizes=False):
    torch.manual_seed(0)
    # PyTorch prints the graph that it cannot export.
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
        specimen = MAKERS[name]()
        is_whole = always_resizes or front_end == "lazy"
        return JUDGES[front_end](specimen if is_whole else specimen.quick_to_trace())
