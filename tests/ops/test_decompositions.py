import lazuli
import pytest
import torch
from samples import sample


@torch.library.custom_op("lazuli_test::shifted_square", mutates_args=())
def shifted_square(x: torch.Tensor, shift: float) -> torch.Tensor:
    return torch.from_numpy(x.numpy() ** 2 + shift)


shifted_square.register_fake(lambda x, _: torch.empty_like(x))


def test_a_custom_op(check):
    lazuli.register_decomposition(shifted_square, lambda x, shift: x * x + shift)
    check(lambda x: shifted_square(x, 0.5) * 2, sample(3, 4))


def test_an_aten_op(check):
    def inverse_of_diagonal(x, upper=False):
        return torch.diag(x.diagonal() ** -2)

    lazuli.register_decomposition(torch.ops.aten.cholesky_inverse, inverse_of_diagonal)
    check(lambda x: torch.cholesky_inverse(x.exp().diag()).contiguous(), sample(3))


def test_what_is_no_functional_op_is_refused():
    with pytest.raises(TypeError, match=r"op of torch\.ops"):
        lazuli.register_decomposition(torch.erfinv, abs)
    with pytest.raises(ValueError, match="functional form"):
        lazuli.register_decomposition(torch.ops.aten.erfinv_.default, abs)
