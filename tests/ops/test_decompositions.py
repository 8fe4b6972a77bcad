import lazuli
import pytest
import torch
import torch.nn.functional as F
from samples import leaf, sample, with_gradients

RARE = {
    "addmv": lambda x: torch.addmv(x[:, 0], x, x[0]),
    "celu": F.celu,
    "elu": F.elu,
    "glu": F.glu,
    "group_norm": lambda x: F.group_norm(x[None], 2),
    "hardsigmoid": F.hardsigmoid,
    "hardswish": F.hardswish,
    "logsigmoid": F.logsigmoid,
    "mish": F.mish,
    "nan_to_num": lambda x: (x * 2).nan_to_num() + x.isinf(),
}


@pytest.mark.parametrize("name", RARE)
def test_ops_from_pytorchs_table(check, name):
    check(with_gradients(RARE[name]), leaf(4, 6))


@torch.library.custom_op("lazuli_test::shifted_square", mutates_args=())
def shifted_square(x: torch.Tensor, shift: float) -> torch.Tensor:
    return torch.from_numpy(x.numpy() ** 2 + shift)


shifted_square.register_fake(lambda x, _: torch.empty_like(x))


def test_a_custom_op(check):
    lazuli.register_decomposition(shifted_square, lambda x, shift: x * x + shift)
    check(lambda x: shifted_square(x, 0.5) * 2, sample(3, 4))


def test_an_aten_op(check):
    lazuli.register_decomposition(torch.ops.aten.special_xlog1py, lambda x, y: x * y.log1p())
    check(lambda x: torch.special.xlog1py(x, x.abs()), sample(3, 4))


def test_what_is_no_functional_op_is_refused():
    with pytest.raises(TypeError, match=r"op of torch\.ops"):
        lazuli.register_decomposition(torch.erfinv, abs)
    with pytest.raises(ValueError, match="functional form"):
        lazuli.register_decomposition(torch.ops.aten.erfinv_.default, abs)
