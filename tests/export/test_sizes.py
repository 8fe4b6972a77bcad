"""At any sizes, a module with dynamic ones gives eager's results or refuses by name."""

import io
import math
import numbers

import lazuli
import pytest
import torch
import torch.nn.functional as F
import transformers
from torch.export import Dim

each_target = pytest.mark.parametrize("target", ["torch", "linalg", "stablehlo"])


def export(function, *inputs, target="linalg", shapes=None):
    shapes = shapes or [[Dim.AUTO] * x.dim() for x in inputs]
    return lazuli.export(function, inputs, target=target, dynamic_shapes=shapes)


def along_last(function, lengths, target, lead=(1, 2)):
    calls = [torch.randn(*lead, length) for length in lengths]
    module = export(function, calls[0], target=target, shapes=[{len(lead): Dim.AUTO}])
    for x in calls:
        torch.testing.assert_close(module(x), function(x))


def by_multiple(x):
    return x.sum() * (2 if x.shape[0] % 4 else 3)


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, Pixels):
        return self.function(Pixels)


@each_target
def test_a_guard_is_kept_and_names_the_input(target, tmp_path):
    export(by_multiple, torch.ones(12), target=target).save(tmp_path / "m.mlir")
    module = lazuli.load(tmp_path / "m.mlir")
    assert module(torch.ones(20)) == 60
    with pytest.raises(RuntimeError, match=r"\(x.shape\[0\] % 4\) == 0, but x.shape\[0\] is 14"):
        module(torch.ones(14))


@pytest.mark.parametrize("through_a_file", [False, True])
def test_a_program_keeps_its_guards(through_a_file):
    program = torch.export.export(
        Model(by_multiple), (torch.ones(12),), None, dynamic_shapes=[[Dim.AUTO]]
    )
    if through_a_file:
        torch.export.save(program, file := io.BytesIO())
        program = torch.export.load(io.BytesIO(file.getvalue()))
    module = lazuli.export(program, target="linalg")
    assert module(Pixels=torch.ones(8)) == 24
    with pytest.raises(RuntimeError, match=r"Pixels.shape\[0\] is 14"):
        module(torch.ones(14))


@each_target
def test_a_guard_on_floats_is_kept(target):
    module = export(lambda x: x * (2 if x.shape[0] ** 0.5 < 4 else 3), torch.ones(9), target=target)
    assert module(torch.ones(15)).eq(2).all()
    with pytest.raises(RuntimeError, match=r"the module needs .*x.shape\[0\]"):
        module(torch.ones(16))


@pytest.mark.parametrize(
    ("dim", "taken", "refused"),
    [
        (4 * Dim("quarter", min=2, max=16), [8, 64], [4, 14, 68]),
        (Dim("less", max=64) + 1, [1, 65], [0, 66]),
        (Dim("plain", min=2, max=20), [2, 20], [1, 21]),
        (Dim("any"), [0, 1, 99], []),
    ],
)
def test_a_declared_range_is_kept(dim, taken, refused):
    module = export(lambda x: x * 2, torch.ones(12), shapes=[[dim]])
    for size in taken:
        assert module(torch.ones(size)).tolist() == [2] * size
    for size in refused:
        with pytest.raises(RuntimeError, match=rf"x.shape\[0\] is {size}"):
            module(torch.ones(size))


@each_target
def test_the_range_of_an_int_is_kept(target):
    shapes = None, Dim.DYNAMIC(min=3, max=10)
    module = export(lambda x, n: x * n, torch.ones(1), 5, target=target, shapes=shapes)
    assert module(torch.ones(1), 10) == 10
    for number in 2, 11:
        with pytest.raises(RuntimeError, match="the module needs n"):
            module(torch.ones(1), number)


@pytest.mark.parametrize(
    ("function", "size"),
    [
        (lambda x: x + 1 if x.shape[0] == 1 else x - 1, 1),
        (lambda x: x - 1 if x.size(0) > 1 else x + 1, 1),
        (lambda x: x + 1 if x.shape == (1, 3) else x - 1, 1),
        (lambda x: x.sum() if x.numel() else x.sum() + 1, 0),
        (lambda x: x.sum() if x.shape[0] > 0 else x.sum() + 1, 0),
        (lambda x: torch._check(x.shape[0] > 1) or x + 1, 1),
        (lambda x: torch._check(x.shape[0] != 7) or x + 1, 7),
        (lambda x: x + 1 if x.shape[0] == 7 else x - 1, 7),
        (lambda x: x.squeeze().softmax(0), 1),
        (lambda x: x.sum() / max(x.shape[0], 1), 0),
        (lambda x: x.amax(0), 0),
        (lambda x: x.roll(5, 0), 0),
    ],
)
def test_a_choice_that_pytorch_passes_over_is_guarded(function, size):
    module = export(function, torch.randn(4, 3), shapes=[{0: Dim.AUTO}])
    x = torch.randn(2, 3)
    torch.testing.assert_close(module(x), function(x))
    with pytest.raises(RuntimeError, match=rf"x.shape\[0\] is {size}"):
        module(torch.randn(size, 3))


def test_a_computed_size_that_is_squeezed_must_stay_1():
    def function(x):
        return x[: x.shape[0] // 2].squeeze() + 1

    module = export(function, torch.randn(2, 3), shapes=[{0: Dim.AUTO}])
    x = torch.randn(3, 3)
    torch.testing.assert_close(module(x), function(x))
    with pytest.raises(RuntimeError, match=r"x.shape\[0\] is 4"):
        module(torch.randn(4, 3))


def test_a_choice_without_effect_leaves_size_1_open():
    def attend(x, mask):
        return x + 1 if x.shape[0] > 1 and mask is None else x * 2

    module = export(attend, torch.ones(4), torch.ones(1), shapes=[{0: Dim.AUTO}, None])
    assert module(torch.ones(1), torch.ones(1)).tolist() == [2]


@each_target
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * -(-x.shape[2] // 4) + (5 - x.shape[2]) % 3,
        lambda x: x * x.shape[2] ** 2 + round(x.shape[2] / 4) + abs(15 - x.shape[2]),
        lambda x: F.pad(x, (0, math.ceil(x.shape[2] / 5) * 5 - x.shape[2])),
        lambda x: F.pad(x, (0, -x.shape[2] % 4)).roll(-2, 2)[..., : x.shape[2]],
        lambda x: F.pad(x, (0, 15 - x.shape[2])),
        lambda x: F.max_pool1d(x, 2, ceil_mode=True),
        lambda x: F.avg_pool1d(x, 2, 3, 1, ceil_mode=True),
        lambda x: F.adaptive_avg_pool1d(x, 4),
        lambda x: F.avg_pool2d(x, x.shape[1:]) + F.max_pool2d(x, x.shape[1:]),
        lambda x: torch.cat([x[..., :12], x[..., -11:]], 2),
        lambda x: F.interpolate(x, scale_factor=0.3, mode="linear"),
        lambda x: x + F.interpolate(F.avg_pool1d(x, 3), x.shape[2]),
        lambda x: F.interpolate(x[None], (3, 7), mode="bicubic"),
        lambda x: F.interpolate(x[None], (2, 5), mode="bilinear", antialias=True),
    ],
)
def test_arithmetic_on_sizes_is_pythons(function, target):
    along_last(function, [14, 9, 10, 16, 23], target)


@each_target
def test_related_sizes(target):
    module = export(lambda x, y: x[::2] + y, torch.ones(10), torch.ones(5), target=target)
    assert module(torch.ones(7), torch.ones(4)).tolist() == [2] * 4
    with pytest.raises(RuntimeError, match=r"x.shape\[0\] is 7 and y.shape\[0\] is 3"):
        module(torch.ones(7), torch.ones(3))


def test_sizes_that_are_equal_only_in_the_example_stay_apart():
    module = export(lambda x: x.t().reshape(-1).sum() + x.mT @ x, torch.ones(4, 4))
    assert module(torch.ones(2, 3)).tolist() == [[8] * 3] * 3


@pytest.mark.parametrize("target", ["torch", "linalg"])
def test_slice_bounds_from_a_tensor(target):
    def window(x, bounds):
        begin, end = bounds.tolist()
        return x[begin:end] * 2

    x = torch.arange(9.0)
    module = lazuli.export(window, (x, torch.tensor([1, 5])), target=target)
    for bounds in torch.tensor([[2, 20], [-4, 9], [6, 2], [-20, -1]]):
        torch.testing.assert_close(module(x, bounds), window(x, bounds))


@pytest.mark.parametrize("target", ["torch", "linalg"])
def test_an_open_slice_of_a_size_that_depends_on_the_data(target):
    def numbered(x):
        rows = x[x[:, 0] > 0]
        return torch.cat([torch.ones_like(rows[:, :1]), rows[:]], 1)

    module = lazuli.export(numbered, (torch.randn(9, 4),), target=target)
    for x in torch.randn(9, 4), -torch.ones(9, 4):
        torch.testing.assert_close(module(x), numbered(x))


def test_tosa_names_the_dynamic_dimension():
    with pytest.raises(NotImplementedError, match=r"x.shape\[1\]: TOSA has no dynamic sizes"):
        export(lambda x: x + 1, torch.ones(2, 3), target="tosa", shapes=[{1: Dim.AUTO}])


def test_a_language_model_takes_one_sequence_and_one_token():
    config = transformers.GPT2Config(n_layer=1, n_embd=16, n_head=2, use_cache=False)
    model, ids = transformers.GPT2LMHeadModel(config).eval(), torch.arange(16).view(2, 8)
    module = export(model, ids, target="torch")
    for part in ids[:1], ids[:, :1]:
        torch.testing.assert_close(module(part), model(part).logits)


def test_a_size_is_an_int_to_the_model():
    def scaled(x):
        length = x.shape[-1]
        kinds = [(length, int), (length, numbers.Integral), (length / 2, float), (length > 2, bool)]
        return x * (2 if all(isinstance(*pair) for pair in kinds) else 3)

    along_last(scaled, [4, 7], "torch")


def test_a_size_in_a_message_stays_open():
    def checked(x):
        torch._assert(x.dim() == 3, f"got {x.shape}, of length {x.shape[-1]}")
        return x + 1

    along_last(checked, [4, 7], "torch")


@pytest.mark.parametrize("spell", [str, "{}".format, lambda n: f"{n}"])
def test_a_size_that_picks_by_name_is_fixed(spell):
    module = export(lambda x: x * {"4": 2, "5": 3}.get(spell(x.shape[0]), 1), torch.ones(4))
    assert module(torch.ones(4)).tolist() == [2] * 4
    with pytest.raises(RuntimeError, match=r"x.shape\[0\] is 5"):
        module(torch.ones(5))


@pytest.mark.parametrize("length", [1, 2])
def test_a_short_window_must_fit(length):
    sizes = [[torch.export.Dim.AUTO]]
    module = lazuli.export(lambda x: x.unfold(0, length, 2), (torch.ones(5),), dynamic_shapes=sizes)
    assert torch.equal(module(torch.arange(9.0)), torch.arange(9.0).unfold(0, length, 2))
    with pytest.raises((RuntimeError, ValueError)):
        module(torch.ones(length - 1))
