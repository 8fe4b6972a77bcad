"""Special functions over a wider range than OpInfo's, against eager in float64."""

import math

import lazuli
import pytest
import torch
from torch import special

WIDE = torch.cat(
    [
        torch.linspace(-12, 12, 481) + 0.013,
        torch.logspace(-30, 1.9, 200),
        -torch.logspace(-9, 1.9, 60),
    ]
)
EDGES = torch.tensor([0.0, -0.0, 1, -1, 2, -3, 1e30, math.inf, -math.inf, math.nan])

# The relative and absolute error in float64, where eager's own is above its rounding.
EXACT = """
    acos acosh asin asinh atan atanh cosh sinh tan exp2 log10 erfc erfinv lgamma i0 special_erfcx
    special_log_ndtr special_ndtri special_i0e special_i1 special_i1e special_modified_bessel_k0
    special_modified_bessel_k1 special_scaled_modified_bessel_k1
"""
ROUGH = """
    digamma special_airy_ai special_bessel_j0 special_bessel_j1 special_bessel_y0 special_bessel_y1
"""
UNARY = dict.fromkeys(EXACT.split(), 1e-12) | dict.fromkeys(ROUGH.split(), 1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("name", UNARY)
def test_unary(name, dtype):
    function, x = getattr(torch.ops.aten, name), torch.cat([WIDE, WIDE.tanh()]).to(dtype)
    error = max(UNARY[name], 1e-5 if dtype == torch.float32 else 0)
    torch.testing.assert_close(
        function(x.to("lazy")).cpu(),
        function(x.double()).to(dtype),
        rtol=error,
        atol=error,
        equal_nan=True,
    )
    edges = EDGES.to(dtype)
    assert torch.equal(function(edges.to("lazy")).isnan().cpu(), function(edges).isnan())
    assert torch.equal(function(edges.to("lazy")).isinf().cpu(), function(edges).isinf())


BINARY = [
    torch.atan2,
    torch.hypot,
    torch.copysign,
    torch.logaddexp,
    torch.xlogy,
    torch.fmax,
    torch.igamma,
    torch.igammac,
    special.zeta,
]


@pytest.mark.parametrize("function", BINARY, ids=lambda function: function.__name__)
def test_binary(function):
    x = torch.cat([EDGES[:6], EDGES[7:], torch.tensor([0.3, -2.5, 7, 40, 45, 3000, 3050])])
    found = function(x[:, None].to("lazy"), x.to("lazy")).cpu()
    torch.testing.assert_close(
        found, function(x[:, None].double(), x.double()).float(), equal_nan=True
    )


def test_neighbours(check):
    check(torch.nextafter, EDGES[:, None], EDGES, rtol=0, atol=0)


def test_powers_of_ten_have_whole_logarithms():
    powers = torch.tensor([10.0**n for n in range(11)])
    assert powers.to("lazy").log10().tolist() == list(range(11))


@pytest.mark.parametrize("kind", "tuvw")
def test_polynomials_of_a_high_degree(check, kind):
    x, n = torch.linspace(-1.01, 1.01, 9).double(), torch.tensor([[-1], [0], [1], [9], [40]])
    check(getattr(special, f"chebyshev_polynomial_{kind}"), x, n)


def test_the_incomplete_gamma_function_converges_in_float32():
    a, x = torch.rand(2, 40, 25) * 20
    module = lazuli.export(lambda a, x: torch.igamma(a, x), (a, x), target="tosa")
    torch.testing.assert_close(module(a, x), torch.igamma(a, x), rtol=1e-4, atol=1e-5)
