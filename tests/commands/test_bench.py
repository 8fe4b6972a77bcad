import json
import random
import sys
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import pytest
import safetensors.torch
import torch
from lazuli._bench import host, quantizing, report
from lazuli._bench.compare import Comparison, median_with_interval
from lazuli._bench.results import Row
from lazuli._tables import escaped, list_item
from running import command

# In TorchBench's convention. `quirk` is Python that runs in each forward pass.
MODEL = """
import os, sys, time, torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(8, 4), nn.BatchNorm1d(4), nn.Dropout(0.5))

    def forward(self, x):
        y = self.layers(x).tanh()
        {quirk}
        return y

class Model:
    def __init__(self, test, device, batch_size=None, extra_args=[]):
        assert test in ("eval", "train") and device == "cpu"

    def get_module(self):
        return Net(), (torch.randn(4, 8),)
"""

# Eager and Lazuli are `gap` to either side of a choice. `slope` spoils our gradient.
TIED_MODEL = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(1, 2, 2))
        self.relu, self.pool = nn.ReLU(inplace=True), nn.MaxPool2d((1, 2))

    def forward(self, x):
        is_ours = x.device.type == "lazy" or torch.compiler.is_compiling()
        gap, slope = ({gap}, {slope}) if is_ours else (-{gap}, 1)
        y = x + self.weight * slope + torch.tensor([gap, 0], device=x.device)
        return self.relu(y * 1) + 4, self.pool(y) + 4

def get_module():
    return Net(), torch.tensor([[[0.0, 2.0], [1.0, 1.0]]])
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, fallbacks):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LAZULI_BENCH_BFLOAT16", "")  # so that a command's choice is undone
    write_model("tiny.py")


def write_model(name, quirk="pass"):
    Path(name).write_text(MODEL.format(quirk=quirk))


def rows_in(name="results.json"):
    rows = json.loads(Path("lazuli-bench", name).read_text())["rows"]
    return {(row["model"], row["mode"], row["engine"]): row for row in rows}


def test_every_engine_and_resuming(capsys):
    assert command("bench tiny.py --rounds 2 --modes eval") == 0
    evaluated = rows_in()
    assert command("bench tiny.py --rounds 2 --engines lazy compile") == 0
    rows, shown = rows_in(), capsys.readouterr()
    assert "tiny.py eval is done" in shown.err and evaluated.items() <= rows.items()
    assert len(rows) == 10 + bool(find_spec("openvino"))
    assert {row["status"] for row in rows.values()} == {"right"}
    assert all(row["host_slowdown"] >= 1 for row in rows.values())
    for row in rows.values():
        assert len(row["rounds_ms"]) == 2 and row["first_step_s"] > 0 and row["peak_mb"] > 0
    lazy = rows["tiny.py", "train", "lazy"]
    assert lazy["graphs_per_step"] == 1 and lazy["compiles"] and lazy["counters"]["lazy::tanh"]
    assert rows["tiny.py", "train", "compile"]["graph_breaks"] == 0
    assert Path("lazuli-bench/table.md").read_text() in shown.out
    assert "tiny.py" in ElementTree.parse("lazuli-bench/chart.svg").getroot().itertext()


def test_in_bfloat16(capsys):
    write_model("tiny.py", "assert y.dtype == torch.bfloat16 or y.dtype == torch.float64")
    assert command("bench tiny.py --bfloat16 --rounds 1 --modes eval --engines capture") == 0
    assert "in bfloat16" in capsys.readouterr().out


@pytest.mark.parametrize(("times", "word"), [([1, 1.02], "quiet"), ([1, 1.6, 1.7], "busy")])
def test_the_table_names_the_best_peer_and_a_busy_host(times, word):
    rows = [
        Row("m", "eval", engine, "right", rounds_ms=[step], host_slowdown=host.slowdown([times]))
        for engine, step in {"eager": 8, "openvino": 3, "lazy": 2}.items()
    ]
    text = report.text(rows, {"processor": "", "threads": 1, "torch": ""})
    header, *_, ours = ([*map(str.strip, line.split("|"))] for line in text.split("\n")[2:7])
    cells = dict(zip(header, ours, strict=True))
    assert (cells["x eager"], cells["x best peer"], cells["Host"]) == ("4.00", "1.50", word)
    assert ("The host was busy" in text) == (word == "busy")


def test_a_crash_costs_one_row_and_a_wrong_result_is_seen(capsys):
    write_model("crash.py", "if x.device.type == 'lazy': os.abort()")
    write_model("wrong.py", "y = (y * (1.001 if x.device.type == 'lazy' else 1)).matrix_exp()")
    assert command("bench crash.py wrong.py --modes eval --engines lazy --rounds 1") == 1
    assert [row["status"] for row in rows_in().values()] == ["right", "failed", "right", "wrong"]
    shown = capsys.readouterr().out
    assert "the process died (Aborted)" in shown and "aten::linalg_matrix_exp fell back" in shown


def test_an_edit_of_what_a_model_is_made_from_is_noticed(capsys):
    Path("sizes.py").write_text("WIDTH = 4")
    Path("settings.json").write_text("{}")
    safetensors.torch.save_file({"w": torch.ones(1)}, "w.safetensors")
    reads = (
        "import sizes, safetensors.torch as s; open('settings.json'); s.load_file('w.safetensors')"
    )
    write_model("tiny.py", reads)
    assert command("bench tiny.py --modes eval --engines eager --rounds 1") == 0
    (row,) = rows_in().values()
    files = ["settings.json", "sizes.py", "tiny.py", "w.safetensors"]
    assert [Path(path).name for path in sorted(row["sources"])] == files

    results = Path("lazuli-bench/results.json")
    results.write_text(results.read_text(), "utf-8-sig")
    assert command("bench tiny.py --modes eval --engines eager --rounds 1") == 0
    assert "tiny.py eval is done" in capsys.readouterr().err
    Path("sizes.py").write_text("raise ValueError('<broken>')")
    assert command("bench tiny.py --modes eval --engines eager --rounds 1") == 1
    assert rows_in()["tiny.py", "eval", "eager"]["note"].endswith("ValueError: <broken>")
    assert r"ValueError: \<broken>" in capsys.readouterr().out


@pytest.mark.parametrize(
    "name", ["table.md", "results.json", "chart.svg", "log.txt", "comparison.md", "comparison.json"]
)
def test_a_file_that_no_run_wrote_is_left_alone(name, capsys):
    Path(name).write_text("mine")
    start = "compare false false" if "comparison" in name else "--fresh"
    assert command(f"bench {start} tiny.py -o .") == 1
    assert f"{name} was not written by lazuli bench" in capsys.readouterr().err
    assert Path(name).read_text() == "mine"


def test_text_is_escaped_where_markdown_would_read_it():
    assert escaped("a|b <i> *c* `d` [e](f) &lt; \\") == r"a\|b \<i> \*c\* \`d\` \[e](f) \&lt; \\"
    assert escaped("__init__.py") == r"\_\_init\_\_.py"
    for plain in "hf_Bert_large", "aten::_softmax", "aten::add_":
        assert escaped(plain) == plain
    assert [list_item("# a"), list_item("1. a")] == [r"- \# a", r"- 1\. a"]


@pytest.mark.parametrize(
    ("gap", "slope", "status"), [(1e-6, 1, "right"), (1e-6, 1.001, "wrong"), (4e-5, 1, "wrong")]
)
def test_only_a_tie_may_go_either_way(gap, slope, status):
    Path("tied.py").write_text(TIED_MODEL.format(gap=gap, slope=slope))
    command("bench tied.py --modes train --engines lazy compile --rounds 1")
    eager, *ours = rows_in().values()
    assert (eager["status"], eager["note"]) == ("right", "")
    assert [row["status"] for row in ours] == [status, status]
    for row in ours:
        assert row["note"].startswith("gradients") and ("ties" in row["note"]) == (
            status == "right"
        )


def test_results_that_cannot_be_continued_are_left_alone(capsys):
    Path("lazuli-bench").mkdir()
    Path("lazuli-bench/results.json").write_text("[1]")
    assert command("bench tiny.py") == 1
    assert "cannot read lazuli-bench/results.json" in capsys.readouterr().err
    assert Path("lazuli-bench/results.json").read_text() == "[1]"


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("bench resnet81", "did you mean resnet18?"),
        ("bench bert_infer --modes train", "bert_infer needs --modes eval"),
        ("bench tiny.py --modes train --engines capture", "capture needs --modes eval or generate"),
        ("bench --workloads --modes generate", "needs --modes eval or train"),
        ("bench tiny.py --bfloat16 --engines onnxruntime", "onnxruntime cannot take bfloat16"),
        ("bench compare nowhere nowhere", "neither a Python nor an environment"),
        ("bench compare false false", "cannot run Lazuli"),
        ("bench compare false false --rounds 2", "at least 6 rounds"),
    ],
)
def test_mistakes(line, complaint, capsys):
    assert command(line)
    assert complaint in capsys.readouterr().err


def test_compare_names_each_kind_of_regression():
    Path("new").write_text(f'#!/bin/sh\nIS_NEW=1 exec "{sys.executable}" "$@"\n')
    Path("new").chmod(0o755)
    is_new = "x.device.type == 'lazy' and 'IS_NEW' in os.environ"
    write_model("worse.py", f"if {is_new}: time.sleep(0.1); y = y.matrix_exp()")
    options = "--modes eval --engines lazy --rounds 6"
    assert command(f"bench compare {sys.executable} ./new worse.py {options}") == 1
    (row,) = rows_in("comparison.json").values()
    assert [alarm.split()[0] for alarm in row["alarms"]] == ["new", "wrong", "slower"]
    assert command(f"bench compare ./new {sys.executable} worse.py {options}") == 0


@pytest.mark.parametrize("noise", [0.02, 0.15])
@pytest.mark.parametrize(
    ("ratio", "right", "wrong"), [(1, "fine", "slower"), (1.1, "slower", "fine")]
)
def test_noise_costs_rounds_and_not_the_verdict(noise, ratio, right, wrong):
    rng = random.Random(0)

    def verdict():
        row, pairs = Comparison("model", "eval", "lazy"), 0
        while not pairs or not row.verdict_on_speed(pairs):
            row.base_ms += [1] * 20
            row.new_ms += [ratio * rng.lognormvariate(0, noise) for _ in range(20)]
            pairs += 1
        return row.verdict_on_speed(pairs)

    verdicts = [verdict() for _ in range(200)]
    assert verdicts.count(right) >= 190
    assert verdicts.count(wrong) <= 4


def test_a_row_that_never_settles_is_not_called_fine():
    row = Comparison("model", "eval", "lazy", [1] * 160, [0.7, 1.5] * 80)
    assert row.verdict_on_speed(8) == "too noisy to tell"


def test_the_interval_holds_the_true_median_as_often_as_it_says():
    rng = random.Random(0)
    intervals = [median_with_interval([rng.gauss() for _ in range(20)]) for _ in range(2000)]
    assert 0.94 < sum(low < 0 < high for low, _, high in intervals) / 2000 < 0.975


LANGUAGE_MODEL = """
import torch, transformers

def get_module():
    config = transformers.LlamaConfig(
        vocab_size=100, hidden_size=64, intermediate_size=96, num_hidden_layers=1, pad_token_id=0
    )
    return transformers.LlamaForCausalLM(config), torch.randint(1, 100, (1, 9))
"""


def test_generating(capsys):
    Path("llm.py").write_text(LANGUAGE_MODEL)
    assert command("bench llm.py --modes generate --engines lazy capture --rounds 1") == 0
    assert len(rows_in()) == 3 and "Tokens a second" in capsys.readouterr().out
    for row in rows_in().values():
        assert row["status"] == "right" and row["prompt_rate"] > 0 and row["token_rate"] > 0


@pytest.mark.parametrize("scheme", ["dynamic-int8", "static-int8"])
def test_a_quantized_model(scheme, monkeypatch, capsys):
    monkeypatch.setenv(quantizing.VARIABLE, "")
    write_model("net.py")
    line = "bench net.py --engines lazy --rounds 1 -o ."
    assert command(f"{line} --quantize {scheme}") == 0
    assert f"quantized as {scheme}" in capsys.readouterr().out
    (row,) = (
        row
        for row in json.loads(Path("results.json").read_text())["rows"]
        if row["engine"] == "lazy"
    )
    assert row["mode"] == "eval" and any("quantize" in name for name in row["counters"])
    assert command(line) and "differs in quantized" in capsys.readouterr().err
    assert command(f"{line} --quantize {scheme} --modes train")
    assert "cannot be trained" in capsys.readouterr().err
    assert command(f"{line} --quantize {scheme} --engines onnxruntime")
    assert "onnxruntime cannot take" in capsys.readouterr().err


def test_a_model_that_does_not_suit_the_mode(capsys):
    assert command("bench resnet18 --modes generate") == 1
    assert command("bench llama_135m") == 1
    complaints = capsys.readouterr().err
    assert "needs --modes eval or train" in complaints and "needs --modes generate" in complaints
