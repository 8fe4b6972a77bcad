import pytest
from lazuli import _C

from fuzz.texts import fuzz


def test_damaged_text_is_accepted_or_refused(tmp_path):
    answers = list(fuzz(range(3000), tmp_path / "fuzzed.mlir"))
    assert any(answers) and not all(answers)


def with_attribute(value, aliases=""):
    return f"{aliases}func.func @f() attributes {{a = {value}}} {{\n return\n}}"


def taking(shape):
    return f"func.func @f(%x: !torch.vtensor<[{shape}],f32>) {{\n return\n}}"


CHAIN = "#a0 = 1\n" + "".join(f"#a{i + 1} = [#a{i}]\n" for i in range(100_000))
BEYOND = {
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
        _C.Ir(text, "text").lower("linalg")


def test_brackets_in_strings_and_comments_do_not_count():
    text = f"// {'(' * 999}\n" + with_attribute(f'{"[" * 150}"{"[" * 999}"{"]" * 150}')
    assert b"[" * 999 in _C.Ir(text, "text").text()
