import json
import subprocess
import sys
from pathlib import Path

import pytest
from running import command

pytestmark = pytest.mark.filterwarnings("ignore:Lazuli cannot compile")

SCRIPT = """import sys, torch, torch._lazy.metrics
def step(x):
    y = (x @ x).tanh()
    return y.matrix_exp() if "--exp" in sys.argv else y
device = "lazy" if "lazy" in sys.argv else "cpu"
step = step if device == "lazy" else torch.compile(step, backend="lazuli")
for _ in range(3):
    print(step(torch.ones(4, 4).to(device)).cpu().shape)
    torch._lazy.metrics.reset()
"""


@pytest.fixture(autouse=True)
def script(tmp_path, monkeypatch, fallbacks):
    monkeypatch.chdir(tmp_path)
    Path("train.py").write_text(SCRIPT)


def test_the_table(capsys):
    assert command("ops") == 0
    assert "| aten::softplus " in capsys.readouterr().out
    assert command("ops --json") == 0
    (entry,) = (row for row in json.loads(capsys.readouterr().out) if row["op"] == "aten::nonzero")
    assert (entry["linalg"], entry["tosa"]) == ("yes", "no dynamic sizes")


@pytest.mark.parametrize("way", ["lazy", "compile"])
def test_a_scripts_ops_have_counts_times_and_lines(way, capsys):
    assert command(f"ops --json train.py {way} --exp") == 0
    found = json.loads(capsys.readouterr().out)
    compiled = {usage["op"]: usage for usage in found["compiled"]}
    assert compiled["aten::tanh"]["lines"] == {"train.py:3": 3}
    assert compiled["aten::mm"]["calls"] == 3 and compiled["aten::mm"]["seconds"] > 0
    (fallback,) = found["fallbacks"]
    assert (fallback["op"], fallback["lines"]) == ("aten::linalg_matrix_exp", {"train.py:4": 3})
    assert fallback["seconds"] > 0


def test_strict_fails_on_a_fallback_only(capsys):
    assert command("ops --strict train.py lazy") == 0
    assert "Fell back: none" in capsys.readouterr().out
    assert command("ops --strict train.py lazy --exp") == 1
    assert "train.py:4" in capsys.readouterr().out.partition("Fell back")[2]


@pytest.mark.parametrize(("end", "status"), [("1 / 0", 1), ("sys.exit(7)", 7), ("sys.exit()", 0)])
def test_a_script_that_ends_early_keeps_its_status_and_its_list(end, status, capsys):
    Path("train.py").write_text(SCRIPT + end)
    assert command("ops train.py lazy") == status
    assert "aten::tanh" in capsys.readouterr().out


NOISY = """import atexit, os, subprocess, threading
os.write(1, b"descriptor")
subprocess.run(["echo", "child"])
threading.Timer(0.2, print, ["thread"]).start()
atexit.register(print, "exit")
"""


def test_json_is_all_that_is_printed():
    Path("noisy.py").write_text(NOISY)
    program = [sys.executable, "-c", "from lazuli._cli.main import main; main()"]
    done = subprocess.run([*program, "ops", "--json", "noisy.py"], capture_output=True, text=True)
    assert json.loads(done.stdout) == {"compiled": [], "fallbacks": [], "status": 0}
    assert all(word in done.stderr for word in ("descriptor", "child", "thread", "exit"))


def test_a_file_that_is_no_script(capsys):
    Path("model.mlir").write_text("module {}")
    assert command("ops model.mlir") == 1
    assert "model.mlir is not a Python script" in capsys.readouterr().err


def test_a_missing_script(capsys):
    assert command("ops nothing.py") == 1
    assert "there is no script nothing.py" in capsys.readouterr().err
