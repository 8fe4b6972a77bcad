"""Numbers that eager treats specially, as constants and once they have changed between calls."""

import math

import pytest
import torch
import torch.nn.functional as F
from lazuli import _C

aten = torch.ops.aten
EDGES = torch.tensor([[-math.inf, -0.0, math.nan], [0, 4, math.inf], [2, -1, 0.5]])

CASES = {
    "pow": (lambda x, s: x**s, [0.5, -0.5]),
    "addmm": (lambda x, s: torch.addmm(x[2], x, x, alpha=s), [0.0]),
    "addmm beta": (lambda x, s: torch.addmm(x, x[2:].t(), x[2:], beta=s), [0.0]),
    "addmv": (lambda x, s: torch.addmv(x[2], x, x[2], alpha=s), [0.0]),
    "addbmm": (lambda x, s: torch.addbmm(x[2], x[None], x[None], alpha=s), [0.0]),
    "small baddbmm": (lambda x, s: torch.baddbmm(x[2], x[None], x[None], alpha=s), [0.0]),
    "baddbmm": (lambda x, s: torch.baddbmm(x[2, 0], *[x.repeat(1, 3, 3)] * 2, alpha=s), [0.0]),
    "leaky_relu_": (lambda x, s: aten.leaky_relu_backward(x.t(), x, s, True), [0.0]),
    "elu": (lambda x, s: F.elu(x, s), [math.inf]),
    "smooth_l1": (lambda x, s: aten.smooth_l1_loss_backward(x, x, x.t(), 0, s), [0.0]),
    "cdist": (lambda x, s: torch.cdist(x[1:], x[2:] * 0 + x[:1] * 0, s), [0.0, math.inf]),
    "linspace": (lambda x, s: torch.linspace(1, s, 4, device=x.device), [math.inf]),
}


@pytest.mark.parametrize("before", [[], [2.5, 3.5]], ids=["constant", "argument"])
@pytest.mark.parametrize("name", CASES)
def test_a_special_scalar(name, before):
    op, special = CASES[name]
    _C.forget_graphs()
    for scalar in before + special:
        found = op(EDGES.to("lazy"), scalar).cpu()
        if scalar in special:
            torch.testing.assert_close(found, op(EDGES, scalar), equal_nan=True)


OVERFLOWS = {
    "clamp": lambda x: x.half().clamp(max=1e9),
    "hardtanh": lambda x: F.hardtanh(x.half(), 0, 1e9),
    "alpha": lambda x: torch.add(x.char(), x.char(), alpha=300),
    "masked_fill": lambda x: x.half().masked_fill(x > 0, -1e9),
    "full_like": lambda x: torch.full_like(x.char(), 128),
    "pad": lambda x: F.pad(x.int(), [1, 1], value=2**40),
    "pow": lambda x: x.half() ** 1e5,
    "logit": lambda x: x.logit(1e39),
    "slope": lambda x: F.leaky_relu(x, 1e39),
}


@pytest.mark.filterwarnings("ignore:Lazuli cannot compile")
@pytest.mark.parametrize("name", OVERFLOWS)
def test_a_scalar_that_does_not_fit_raises(name, fallbacks):
    op, x = OVERFLOWS[name], torch.ones(3)
    for run in op, lambda x: op(x.to("lazy")), torch.compile(op, backend="lazuli"):
        with pytest.raises(RuntimeError, match=r"overflow|unsigned"):
            run(x)


def outcome_of(run, x):
    try:
        return run(x).tolist()
    except RuntimeError:
        return "raises"


@pytest.mark.filterwarnings("ignore:Lazuli cannot compile")
@pytest.mark.parametrize("bounds", [(-1, 2), (0, 256), (-3, -1), (256, 300)], ids=str)
@pytest.mark.parametrize("clamp", [torch.clamp, F.hardtanh], ids=["clamp", "hardtanh"])
def test_bounds_beyond_an_integer_dtype(clamp, bounds, fallbacks):
    """PyTorch's releases differ here."""

    def op(x):
        return clamp(x, *bounds)

    x = torch.tensor([0, 1, 200], dtype=torch.uint8)
    torch.compiler.reset()
    assert outcome_of(op, x.to("lazy")) == outcome_of(op, x)
    assert outcome_of(torch.compile(op, backend="lazuli"), x) == outcome_of(op, x)


def test_one_number_of_half_precision_may_overflow(check):
    check(lambda x: torch.where(x > 0, x, -1e9), torch.tensor([1, -1], dtype=torch.float16))


def test_integer_powers_at_their_limits(check):
    bases, exponents = torch.tensor([46340, -2, 1, -1, 7, 0]), torch.tensor([2, 31, 999, -3, -1, 0])
    check(torch.pow, bases, exponents)
