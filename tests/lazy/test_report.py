import inspect
import re

import lazuli
import pytest
import torch
import torch._lazy.metrics
import transformers
from lazuli import _C


def next_line():
    return rf"\S*test_report.py:{inspect.currentframe().f_back.f_lineno + 1}\b"


def assert_reported(*columns):
    assert re.search(r"^ *" + " +".join(map(str, columns)), lazuli.report(), re.MULTILINE), (
        lazuli.report()
    )


@pytest.mark.filterwarnings("ignore:Lazuli cannot compile")
def test_each_cut_has_its_count_cause_and_line(fallbacks):
    x = torch.ones(3).to("lazy")
    for _ in range(3):
        read = next_line()
        (x + 1).sum().item()
    masked = next_line()
    x[x > 0].cpu()
    missing = next_line()
    x.diag().matrix_exp()
    assert_reported(3, "a value is read", read)
    assert_reported(1, "a size depends on the data", masked)
    assert_reported(1, "a fallback", missing)
    assert_reported(1, "aten::linalg_matrix_exp", missing)
    torch._lazy.metrics.reset()
    assert "test_report.py" not in lazuli.report()


def test_each_compile_names_what_changed():
    _C.forget_graphs()
    for length, factor in (5, 2.0), (5, 3.0), (6, 3.0), (7, 4.0):
        first = next_line()
        x = torch.ones(length).to("lazy").exp()
        second = next_line()
        x = x * factor
        step = next_line()
        lazuli.mark_step()
    assert_reported("graphs compiled", 3)
    assert_reported(1, "a new graph", step)
    assert_reported(1, "a new scalar in aten::mul.Tensor", second)
    assert_reported(1, "a new size in aten::exp", first)


def test_a_compile_for_a_setting_or_for_a_size_that_takes_another_path_names_the_op():
    _C.forget_graphs()
    x = torch.ones(3, 3, 3).to("lazy")
    for dim in range(3):
        summed = next_line()
        x.exp().cumsum(dim).neg().cpu()
    assert_reported(2, "a new setting in aten::cumsum", summed)
    for length in 30, 31, 5:
        read = next_line()
        torch.ones(9, length).to("lazy").exp().trace().cpu()
    assert_reported(1, "a size takes another path in aten::trace", read)


def test_a_cut_inside_a_library_shows_both_lines():
    config = transformers.BertConfig(hidden_size=8, num_attention_heads=1, num_hidden_layers=1)
    model, tokens = transformers.BertModel(config).to("lazy"), torch.ones(1, 4).long().to("lazy")
    call = next_line()
    model(tokens, attention_mask=tokens)
    assert_reported(1, "a value is read", call, "via", r"transformers/\w+\.py:\d+")
