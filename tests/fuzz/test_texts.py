import pytest
from lazuli import _C

from fuzz.texts import fuzz, fuzz_bytecode


def test_damaged_text_is_accepted_or_refused(tmp_path):
    answers = list(fuzz(range(3000), tmp_path / "fuzzed.mlir"))
    assert any(answers) and not all(answers)


def test_damaged_bytecode_is_called_or_refused(tmp_path):
    answers = list(fuzz_bytecode(range(100), tmp_path / "fuzzed"))
    assert any(answers) and not all(answers)


def with_attribute(value, aliases=""):
    return f"{aliases}func.func @f() attributes {{a = {value}}} {{\n return\n}}"


def taking(shape):
    return f"func.func @f(%x: !torch.vtensor<[{shape}],f32>) {{\n return\n}}"


CHAIN = "#a0 = 1\n" + "".join(f"#a{i + 1} = [#a{i}]\n" for i in range(100_000))
DEEP = "[" * 100_000 + "]" * 100_000
DOUBLING = "#a0 = [1]\n" + "".join(f"#a{i + 1} = [#a{i}, #a{i}]\n" for i in range(40))
TUPLES = "!t0 = i1\n" + "".join(f"!t{i + 1} = tuple<!t{i}, !t{i}>\n" for i in range(40))
GIBIBYTE = f"dense<1> : tensor<{2**30}xi8>"
BEYOND = {
    "after a CR": ("// comment\r" + with_attribute(DEEP), "nests more than 200"),
    "after no comment": (with_attribute(f"#other.a<//>, b = {DEEP}"), "cannot hold brackets"),
    "dashes": (with_attribute("#a-100000", CHAIN.replace("#a", "#a-")), "nests more than 200"),
    "nulls": (with_attribute("#a100000", CHAIN.replace(" =", "\0=")), "nests more than 200"),
    "products": (with_attribute(f"affine_map<(d) -> (d {'mod 2' * 999})>"), "nests more than 200"),
    "doubling": (with_attribute("#a40", DOUBLING), "expand to more than"),
    "doubling in a message": (with_attribute("1 : !t40", TUPLES), "expand to more than"),
    "splats": (with_attribute(f"[{', '.join([GIBIBYTE] * 5)}]"), "more than 4 GiB"),
    "sparse": (with_attribute(f"sparse<[[0]], [1]> : tensor<{2**40}xi8>"), "more than 4 GiB"),
    "builtin rank": (with_attribute(f"tensor<{'1x' * 65}f32>"), "more than 64 dimensions"),
    "builtin elements": (with_attribute(f"memref<{2**40}x{2**40}xf32>"), "too large"),
    "long shape": (with_attribute(f"tensor<?{'x1' * 500_000}xf32>"), "more than 1000 digits"),
    "lists": (with_attribute("[" * 100_000 + "]" * 100_000), "nests more than 200"),
    "signs": (with_attribute(f"affine_map<(d) -> ({'- ' * 100_000}d)>"), "nests more than 200"),
    "aliases": (with_attribute("#a100000", CHAIN), "nests more than 200"),
    "ops": ("%x = torch.constant.none\n" * 2_100_000, "more than 2097152 ops"),
    "digits": (with_attribute("9" * 100_000), "more than 1000 digits"),
    "rank": (taking(",".join("1" * 65)), "more than 64 dimensions"),
    "elements": (taking(f"{2**40},{2**40}"), "too large"),
}


@pytest.mark.parametrize("name", BEYOND)
def test_text_beyond_a_limit_is_refused(name):
    text, reason = BEYOND[name]
    with pytest.raises(RuntimeError, match=reason):
        _C.Ir(text, "text").lower("linalg", {})


def test_brackets_in_strings_and_comments_do_not_count():
    text = f"// {'(' * 999}\n" + with_attribute(f'{"[" * 150}"{"[" * 999}"{"]" * 150}')
    assert b"[" * 999 in _C.Ir(text, "text").text()
