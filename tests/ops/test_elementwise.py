import operator

import pytest
import torch
import torch.nn.functional as F
from samples import FLOATS, INTEGERS, leaf, sample, with_gradients, with_special_values

UNARY = [
    "abs",
    "neg",
    "sign",
    "floor",
    "ceil",
    "trunc",
    "round",
    "isnan",
    "logical_not",
    "reciprocal",
    "sqrt",
    "rsqrt",
    "exp",
    "expm1",
    "log",
    "log2",
    "log1p",
    "sin",
    "cos",
    "erf",
    "tanh",
    "sigmoid",
    "relu",
]
BINARY = [
    "add",
    "sub",
    "rsub",
    "mul",
    "div",
    "floor_divide",
    "fmod",
    "remainder",
    "maximum",
    "minimum",
    "eq",
    "ne",
    "lt",
    "le",
    "gt",
    "ge",
    "logical_and",
    "logical_or",
    "logical_xor",
]
ACTIVATIONS = {
    "relu": F.relu,
    "relu6": F.relu6,
    "leaky_relu": F.leaky_relu,
    "threshold": lambda x: F.threshold(x, 0.3, -2),
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "silu": F.silu,
    "softplus": F.softplus,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
}


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS, ids=str)
def test_unary(check, dtype):
    check(lambda x: {name: getattr(torch, name)(x) for name in UNARY}, sample(3, 37, dtype=dtype))


@with_special_values
def test_unary_on_special_values(check, special):
    check(lambda x: {name: getattr(torch, name)(x) for name in UNARY}, torch.tensor(special))


@pytest.mark.parametrize("name", ["exp", "log", "tanh", "erf", "sigmoid", "sin"])
def test_functions_over_their_range(check, name):
    magnitudes = torch.logspace(-30, 4, 20_000)
    check(getattr(torch, name), torch.cat([magnitudes, -magnitudes]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, *INTEGERS], ids=str)
def test_binary_broadcasts(check, dtype):
    divisors = sample(3, 1, 19, dtype=dtype)
    divisors[divisors == 0] = 7
    check(
        lambda a, b: {name: getattr(torch, name)(a, b) for name in BINARY},
        sample(5, 19, dtype=dtype),
        divisors,
    )


@with_special_values
def test_binary_on_special_values(check, special):
    names = ["add", "mul", "div", "maximum", "minimum", "eq", "ne", "lt", "ge", "pow"]
    values = torch.tensor(special)
    check(
        lambda a, b: {name: getattr(torch, name)(a, b) for name in names}, values, values[:, None]
    )


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int32, torch.bfloat16], ids=str)
def test_promotion(check, dtype):
    def program(x, *others):
        return [x * other for other in (*others, True, 3, 2.5)], x + x, x > 1.5

    kinds = [torch.int8, torch.int64, torch.float16, torch.float64]
    check(
        program,
        sample(9, dtype=dtype),
        *(sample(*shape, dtype=k) for k in kinds for shape in [(), (9,)]),
    )


@pytest.mark.parametrize("source", [torch.bool, *FLOATS, *INTEGERS], ids=str)
def test_casts(check, source):
    x = (torch.rand(40) * 100 * (torch.rand(40) < 0.8)).to(source)
    check(
        lambda x: [x.to(target) * 1 for target in [torch.bool, *FLOATS, *INTEGERS]],
        x,
        rtol=0,
        atol=0,
    )


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_bits(check, dtype):
    functions = [operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift]
    counts = torch.arange(30, dtype=dtype) % 7
    check(
        lambda a, b: ([f(a, b) for f in functions], ~a, a & 5, a**b, a**2),
        sample(30, dtype=dtype),
        counts,
    )


@pytest.mark.parametrize("mode", [None, "trunc", "floor"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64], ids=str)
def test_rounding_modes(check, mode, dtype):
    a, b = (
        torch.tensor([-9, 9, -9, 8, 0], dtype=dtype),
        torch.tensor([4, -4, -4, -4, 3], dtype=dtype),
    )
    check(lambda a, b: torch.div(a, b, rounding_mode=mode), a, b)


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 0.5, -0.5, -1, -2, 1.7])
def test_power(check, exponent):
    check(with_gradients(lambda x: (x.abs() + 0.5) ** exponent), leaf(4, 9))


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations(check, name):
    check(with_gradients(ACTIVATIONS[name]), (sample(7, 300) * 4).requires_grad_())


def test_several_operands(check):
    def program(a, b, c):
        return (
            torch.addcmul(a, b, c, value=0.3),
            torch.addcdiv(a, b, c, value=-2),
            torch.lerp(a, b, 0.1),
            torch.lerp(a, b, 0.9),
            a.clamp(-0.5, 0.7),
            a.clamp(min=b),
            torch.where(a > b, c, 0.25),
            a.masked_fill(b > 0, -1),
            torch.add(a, b, alpha=0.5),
            a.tril(1),
            a.triu(),
        )

    check(program, sample(6, 21), sample(21), sample(6, 1))


def test_in_place_and_out(check):
    def program(a, b, whole):
        a.add_(b, alpha=2).mul_(3).clamp_(min=-4).sub_(whole)
        torch.mul(a, a, out=b)
        return torch.add(a, 1, out=a.new_empty(0))

    check(program, sample(4, 5), sample(4, 5), sample(5, dtype=torch.int32))


def test_results_follow_their_operands_strides(check):
    check(
        lambda a, b: (a.permute(2, 0, 1) + b, b * a.permute(2, 0, 1), a.mT.exp()),
        sample(3, 4, 5),
        sample(3, 1),
    )


@pytest.mark.parametrize("shape", [(), (0,), (1, 1), (3, 0, 2), (100_003,), (3, 70_001)], ids=str)
def test_odd_shapes(check, shape):
    check(lambda x: (x * 2 + 1, x.isnan().any()), sample(*shape))


def test_foreach(check):
    def program(*tensors):
        torch._foreach_mul_(tensors, 0.5)
        torch._foreach_addcdiv_(tensors, tensors, torch._foreach_exp(tensors), [1.0, 2.0])
        return torch._foreach_norm(tensors), torch._foreach_maximum(tensors, 0.1)

    check(program, sample(5), sample(3, 7))


def test_a_constant_true_is_one(check):
    check(
        lambda x: (x == torch.ones_like(x), x + torch.ones_like(x).int()),
        sample(9, dtype=torch.bool),
    )


@pytest.mark.parametrize("value", [1.0, 2.75, -1.5])
def test_addcmul_of_integers_truncates_its_factor(check, value):
    check(lambda a, b: torch.addcmul(a, b, b, value=value), torch.arange(5), torch.arange(5).int())
