"""How a module's call finds each input."""

import re
from collections import UserDict, namedtuple

import lazuli
import pytest
import torch
from lazuli._modules.matching import Matcher

Pair = namedtuple("Pair", "x y")


def matched(names, *values, format=2, **keywords):
    matcher = Matcher(names.split(), format)
    matcher.give_keywords(keywords)
    matcher.give_in_order(values)
    return matcher.values()


def test_a_loaded_module_takes_keywords_and_dictionaries(tmp_path):
    x, a, b = torch.tensor(100.0), torch.tensor(10.0), torch.tensor(1.0)
    lazuli.export(lambda x, d: x + d["a"] - d["b"], (x, {"a": a, "b": b})).save(tmp_path / "m.mlir")
    module, d = lazuli.load(tmp_path / "m.mlir"), {"b": b, "a": a}
    assert module(x, a, b) == module(x, d) == module(d=d, x=x) == module(x, d_b=b, d_a=a) == 109


def test_structures():
    assert matched("a b", UserDict(b=2, a=1)) == [1, 2]
    assert matched("p_a p_b q_a q_b", {"b": 2, "a": 1}, {"b": 4, "a": 3}) == [1, 2, 3, 4]
    assert matched("s_0_a s_0_b s_1_a", [{"b": 2, "a": 1}, {"a": 3}]) == [1, 2, 3]
    assert matched("d_s_0 d_s_1 d_e_x", {"e": {"x": 3}, "s": [1, 2]}) == [1, 2, 3]
    assert matched("s_mask s_0 s_1", s=(2, 3), s_mask=1) == [1, 2, 3]
    assert matched("p_x p_y", p=(1, 2)) == matched("p_0 p_1", p=Pair(1, 2)) == [1, 2]
    assert matched("A a", a=2, A=1) == [1, 2]


def test_format_1_has_the_names_that_fx_made():
    assert matched("d_a d_x_y", {"x.y": 2, "A": 1}, format=1) == [1, 2]
    assert matched("d_a d_a_1", {"A": 1, "a": 2}, format=1) == [1, 2]
    assert matched("inputs_0 inputs_1", {"x": 1, "labels": 2}, format=1) == [1, 2]


@pytest.mark.parametrize(
    ("values", "keywords", "complaint"),
    [
        ([1], {}, "no d_b"),
        ([1, 2, 3], {}, "more inputs"),
        ([1], {"d_a": 2}, "d_a twice"),
        ([1], {"D_b": 2}, "the unknown name D_b"),
        ([{"a": 1, "c": 2}], {}, "the unknown name d_c"),
        ([{"x": 1, "y": 2}], {}, "the unknown name x"),
        ([], {"d": {"a": 1, "c": 2}}, "the unknown name d_c"),
        ([{"a": 1}], {}, "no d_b"),
    ],
)
def test_mistakes(values, keywords, complaint):
    with pytest.raises(TypeError, match=re.escape(f"takes (d_a, d_b), but got {complaint}")):
        matched("d_a d_b", *values, **keywords)


@pytest.mark.parametrize("updates_input", [False, True])
def test_an_input_with_the_name_of_a_buffer(updates_input):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("h", torch.full((3,), 10.0))

        def forward(self, h):
            (h if updates_input else self.h).add_(1)
            return self.h * 100 + h

    model, ours, theirs = Model(), torch.ones(3), torch.ones(3)
    module = lazuli.export(model, (torch.ones(3),))
    for _ in range(3):
        torch.testing.assert_close((module(ours), ours), (model(theirs), theirs))
