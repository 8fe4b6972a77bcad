"""Whether an engine's step is right: what it leaves behind, held against eager's in float64."""

from collections.abc import Iterable
from typing import Any

import numpy
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_map_only

from .._compat.benchmark_patches import sampling_in_order
from . import quantizing, ties
from .cases import Case, Step, load
from .engines import ENGINES

Evidence = dict[str, Any]

TOLERANCE, TIMES_EAGERS_ERROR = 1e-4, 10
#: Quantized activations amplify rounding, and such a model has no form in float64.
QUANTIZED_TOLERANCE, TIMES_EAGERS_SPREAD = 5e-2, 2
_VALUES_PER_TENSOR = 20_000


def _sampled(tensors: Iterable[Tensor]) -> Any:
    flat = (tensor.detach().cpu().flatten() for tensor in tensors)
    parts = [values[:: values.numel() // _VALUES_PER_TENSOR | 1].double() for values in flat]
    return torch.cat([torch.zeros(0), *parts]).numpy()


def _stop_dropping(model: nn.Module) -> None:
    """Engines draw different random numbers."""
    for layer in model.modules():
        drops = type(layer).__name__ == "StochasticDepth" or "Drop" in type(layer).__name__
        for name, value in vars(layer).items():
            if isinstance(value, float) and ("drop" in name or (drops and name == "p")):
                setattr(layer, name, 0.0)


def evidence(case: Case, step: Step) -> Evidence:
    """Takes one step, with nothing left to chance."""
    if case.model.training:
        _stop_dropping(case.model)
    weights = [weight for weight in case.model.parameters() if weight.requires_grad]
    before = _sampled(weights) if case.model.training else None
    with sampling_in_order():
        outputs = step(*tree_map_only(Tensor, Tensor.clone, (case.args, case.kwargs)))
    found = {f"output {i} of shape {[*y.shape]}": _sampled([y]) for i, y in enumerate(outputs)}
    if case.model.training:
        found["gradients"] = _sampled(
            torch.zeros(weight.shape) if weight.grad is None else weight.grad for weight in weights
        )
        found["buffers"] = _sampled(case.model.buffers())
        found["update"] = numpy.array([(_sampled(weights) != before).any()], float)
    return found


def _in_float64(name: str, mode: str, tied_inputs: list[Tensor]) -> Evidence:
    case = load(name, mode)
    case.convert(torch.float64)
    try:
        with ties.chosen_as_for(tied_inputs, case.model):
            return evidence(case, ENGINES[mode]["eager"](case))
    except RuntimeError:  # a model may make float32 tensors of its own
        return {}


def references(name: str, mode: str) -> tuple[Evidence, Evidence]:
    """Eager's evidence in the model's own dtypes, and in float64 or else with other kernels."""
    case = load(name, mode)
    own = evidence(case, ENGINES[mode]["eager"](case))
    if quantizing.chosen_scheme():
        with torch.backends.mkldnn.flags(enabled=False), sdpa_kernel(SDPBackend.MATH):
            return evidence(case, ENGINES[mode]["eager"](case)), own
    del case
    exact = _in_float64(name, mode, [])
    return own, exact if exact.keys() == own.keys() else own


def _error(found: Any, exact: Any) -> float:
    is_finite = numpy.isfinite(exact)
    if not numpy.array_equal(found[~is_finite], exact[~is_finite], equal_nan=True):
        return numpy.inf
    difference, size = (numpy.linalg.norm(x[is_finite]) for x in (found - exact, exact))
    return float(difference / max(size, numpy.finfo(numpy.float32).tiny))


def faults(found: Evidence, own: Evidence, exact: Evidence, tolerance: float) -> list[str]:
    times = TIMES_EAGERS_ERROR
    if quantizing.chosen_scheme():
        tolerance, times = QUANTIZED_TOLERANCE, TIMES_EAGERS_SPREAD
    errors = {part: _error(found[part], exact[part]) for part in exact if part in found}
    return [f"{part} is not in both" for part in sorted(found.keys() ^ exact.keys())] + [
        f"{part}: relative error {error:.1e}"
        for part, error in errors.items()
        if not error <= max(tolerance, times * _error(own[part], exact[part]))
    ]


def is_explained_by_ties(found: Evidence, name: str, tied_inputs: list[Tensor]) -> bool:
    """Whether the gradients are float64's with the same choices. Eager's error excuses nothing."""
    exact = _in_float64(name, "train", tied_inputs) if tied_inputs else {}
    return bool(exact) and _error(found["gradients"], exact["gradients"]) <= TOLERANCE
