"""A module raises where eager does, in every target, and TOSA's numbers are right or raise."""

import lazuli
import pytest
import torch
import torch.nn.functional as F
from lazuli._modules.module import TARGETS
from tosa_checks import assert_valid_tosa

each_target = pytest.mark.parametrize("target", TARGETS)
TABLE, GOOD, BAD = torch.arange(4.0), torch.tensor([1, 3]), torch.tensor([1, 9])


def in_tosa(function, *inputs):
    return lazuli.export(function, inputs, target="tosa")(*inputs)


@each_target
@pytest.mark.parametrize("suffix", [".mlir", ".mlirbc"])
def test_an_index_out_of_range(target, suffix, tmp_path):
    path = tmp_path / f"m{suffix}"
    lazuli.export(lambda rows: TABLE[rows], (GOOD,), target=target).save(path)
    module = lazuli.load(path)
    assert module(GOOD).tolist() == [1, 3]
    with pytest.raises(RuntimeError if target == "linalg" else IndexError, match=r"index . is out"):
        module(BAD)
    assert b"tests/export" not in path.read_bytes()


@each_target
def test_an_integer_division_by_zero(target):
    module = lazuli.export(lambda a, b: a // b, (GOOD, GOOD), target=target)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        module(GOOD, GOOD - 1)


@each_target
def test_a_check_outlives_its_result(target):
    module = lazuli.export(lambda rows: (TABLE[rows], rows + 1)[1], (GOOD,), target=target)
    with pytest.raises((IndexError, RuntimeError), match="out of range"):
        module(BAD)


DROPPED = {
    "gather": lambda rows: TABLE.gather(0, rows),
    "put": lambda rows: TABLE.put(rows, TABLE[:2]),
    "index_reduce": lambda rows: TABLE.index_reduce(0, rows, TABLE[:2], "prod"),
    "masked_scatter": lambda rows: TABLE[:2].masked_scatter(rows > 3, TABLE[:0]),
    "repeat_interleave": lambda rows: rows.repeat_interleave(rows, output_size=4),
    "max_unpool": lambda rows: torch.nn.functional.max_unpool1d(TABLE[None, :2], rows[None], 2),
    "floor_divide": lambda rows: rows // (rows < 4),
    "remainder": lambda rows: rows % (rows < 4),
}


@pytest.mark.parametrize("way", ["compile", "export"])
@pytest.mark.parametrize("name", DROPPED)
def test_each_kind_of_check_outlives_its_result(name, way):
    def program(rows):
        DROPPED[name](rows)
        return rows + 1

    torch.compiler.reset()
    run = (
        torch.compile(program, backend="lazuli")
        if way == "compile"
        else lazuli.export(program, (GOOD,))
    )
    assert run(GOOD).tolist() == [2, 4]
    for each in program, run:
        with pytest.raises((IndexError, RuntimeError)):
            each(BAD)


@each_target
def test_only_the_branch_that_is_taken_checks(target):
    def program(flag, x, rows):
        return torch.cond(flag, lambda x, rows: x[rows], lambda x, rows: x[:2] + rows, (x, rows))

    module = lazuli.export(program, (torch.tensor(True), TABLE, GOOD), target=target)
    assert module(torch.tensor(False), TABLE, BAD).tolist() == [1, 10]
    with pytest.raises((IndexError, RuntimeError), match="out of range"):
        module(torch.tensor(True), TABLE, BAD)
    if target == "tosa":
        assert_valid_tosa(module)


@each_target
def test_an_assertion_keeps_its_text(target):
    def program(x):
        torch._assert_async((x > 0).all(), 'the "set" {} is {{empty}}')
        return x + 1

    module = lazuli.export(program, (torch.ones(2),), target=target)
    with pytest.raises(RuntimeError) as error:
        module(-torch.ones(2))
    assert str(error.value).endswith('the "set" {} is {{empty}}')


@each_target
def test_a_failed_step_updates_nothing(target):
    model = torch.nn.Linear(4, 4)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)

    def step(x, labels):
        optimizer.zero_grad()
        F.cross_entropy(model(x), labels).backward()
        optimizer.step()

    module = lazuli.export(step, (torch.ones(2, 4), GOOD), target=target)
    before = {name: weight.clone() for name, weight in module.weights.items()}
    with pytest.raises((IndexError, RuntimeError), match="out of bounds"):
        module(torch.ones(2, 4), BAD)
    torch.testing.assert_close(dict(module.weights), before, rtol=0, atol=0)


def test_an_updated_input_may_not_overlap_another():
    module = lazuli.export(lambda a, b: a.add_(1) * b, (torch.ones(3), torch.ones(3)))
    memory = torch.ones(4)
    with pytest.raises(ValueError, match="a and b share memory"):
        module(memory[1:], memory[:3])


@pytest.mark.parametrize("target", ["tosa", "stablehlo"])
def test_a_backend_raises_and_keeps_the_weights(target):
    lazuli.register_backend("checked", target, lambda module: module)
    lazuli.set_backend("checked")
    try:
        table = TABLE.to("lazy")
        table.add_(table[BAD.to("lazy")].sum())
        with pytest.raises(IndexError, match=r"test_checks.py:\d+: .*index 9 is out of range"):
            lazuli.mark_step()
        assert torch.equal(table.cpu(), TABLE)
        with pytest.raises(IndexError, match="index 9"):
            torch.compile(lambda x, rows: x[rows], backend="lazuli")(TABLE, BAD)
    finally:
        lazuli.set_backend("cpu")


@pytest.mark.parametrize(
    "function",
    [
        lambda n: n * 1000003 % 97,
        lambda n: (n * 40000).sum(),
        lambda n: (n * 40000).cumsum(0),
        lambda n: n @ n,
        lambda n: n**2,
        lambda n: n << 16,
        lambda n: (n * 1e5).long(),
        lambda n: n.masked_fill(n > 100, torch.iinfo(torch.int64).max),
        lambda n: torch.zeros(2, dtype=torch.int64).index_add(0, n * 0, n * 40000),
    ],
)
def test_an_integer_past_32_bits_raises_in_tosa(function):
    small, large = torch.tensor([3, 5]), torch.tensor([49999, 49999])
    module = lazuli.export(function, (small,), target="tosa")
    assert_valid_tosa(module)
    assert torch.equal(module(small), function(small))
    with pytest.raises(RuntimeError, match="does not fit TOSA's 32 bits"):
        module(large)


def test_tosa_takes_the_ends_of_its_range():
    ends = torch.tensor([2**31 - 2, -(2**31)])
    assert torch.equal(in_tosa(lambda n: n + 1, ends), ends + 1)


def test_a_module_that_cannot_fail_has_one_function():
    def program(x):
        return F.interpolate(x, scale_factor=1.5).argmax(2)

    assert "@checks" not in str(lazuli.export(program, (torch.ones(1, 1, 4),), target="tosa"))


def test_exact_quotients_and_roots_are_exact_in_tosa():
    a, b = (torch.randint(1, 4096, (5000,)).float() for _ in range(2))
    scale = torch.exp2(torch.randint(-40, 40, (5000,)).float())
    assert torch.equal(in_tosa(torch.div, a * b, b * scale), a / scale)
    assert torch.equal(in_tosa(lambda x: x / 49, a * 49), a)
    assert torch.equal(in_tosa(torch.sqrt, (a * scale).square()), a * scale)
    assert torch.equal(in_tosa(lambda x: x.mean(1), a[:, None].repeat(1, 41)), a)


def test_division_and_roots_at_the_extremes_in_tosa():
    values = torch.tensor([0.0, -0.0, 1e-40, 1e-30, 3, -7, 1e30, 3e38, torch.inf, torch.nan])
    for function, inputs in (torch.div, (values[:, None], values)), (torch.sqrt, (values,)):
        found, wanted = in_tosa(function, *inputs), function(*inputs)
        torch.testing.assert_close(found, wanted, rtol=1e-6, atol=1e-38, equal_nan=True)


@pytest.mark.parametrize("target", ["tosa", "stablehlo"])
def test_the_logarithm_of_a_power_of_two_is_exact(target):
    powers = torch.arange(-100.0, 100)
    assert torch.equal(lazuli.export(torch.log2, (powers,), target=target)(2**powers), powers)


@pytest.mark.parametrize("name", ["expm1", "log1p", "sinh", "asinh", "atanh", "tanh", "erf"])
def test_small_arguments_keep_their_accuracy_in_tosa(name):
    x = torch.logspace(-30, -0.1, 200) * torch.tensor([[1], [-1]])
    function = getattr(torch, name)
    torch.testing.assert_close(in_tosa(function, x), function(x), rtol=1e-6, atol=0)


def test_exp_and_log_do_not_cancel_in_tosa():
    assert in_tosa(lambda x: x.exp().log(), torch.tensor([100.0])).isinf()
    assert in_tosa(lambda x: x.log().exp(), torch.tensor([-1.0])).isnan()


def test_stablehlo_asks_for_all_of_float32():
    def program(x):
        return F.conv1d(x, x) @ x[0, :1]

    text = str(lazuli.export(program, (torch.ones(1, 3, 3),), target="stablehlo"))
    assert text.count("precision_config = [#stablehlo<precision HIGHEST>,") == 2


def test_tosa_lets_the_integer_of_an_infinity_be_discarded():
    def bucket(distance):
        return torch.where(distance < 2, distance, 2 + distance.log().long())

    distance = torch.arange(30)
    assert torch.equal(
        lazuli.export(bucket, (distance,), target="tosa")(distance), bucket(distance)
    )


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int16, torch.int32])
@pytest.mark.parametrize("source", [torch.float32, torch.float16])
def test_tosa_gives_eagers_narrow_integer_of_nan(source, dtype):
    x = torch.tensor([1.0, torch.nan, 100.5], dtype=source)
    assert torch.equal(lazuli.export(lambda x: x.to(dtype), (x,), target="tosa")(x), x.to(dtype))


@pytest.mark.parametrize("misfit", [torch.nan, torch.inf, -torch.inf, 1e10])
@pytest.mark.parametrize(
    "program",
    [
        lambda x: x.long(),
        lambda x: x.long() < 0,
        lambda x: x.long().float().sum(),
        lambda x: torch.where(x == 1, 0, x.long() // 2),
        lambda x: torch.where(x.long() > 0, x, -x),
    ],
)
def test_tosa_raises_if_the_integer_of_a_float_does_not_fit_and_counts(program, misfit):
    x = torch.tensor([1.0, 2.5])
    module = lazuli.export(program, (x,), target="tosa")
    assert torch.equal(module(x), program(x))
    with pytest.raises(RuntimeError, match="does not fit"):
        module(torch.tensor([1.0, misfit]))


@pytest.mark.parametrize("target", ["linalg", "tosa", "stablehlo"])
def test_values_under_a_mask_say_how_many_it_picks(target):
    def program(x, mask, values):
        return x.index_put((mask,), values)

    x, mask, values = torch.randn(2, 3, 4), torch.eye(2, 3).bool(), torch.randn(2, 4)
    module = lazuli.export(program, (x, mask, values), target=target)
    assert torch.equal(module(x, mask.flip(1), values), program(x, mask.flip(1), values))
    with pytest.raises(RuntimeError, match="2 values for a mask of"):
        module(x, ~mask, values)
