"""A .pt2 file is read as data. The code that these files carry would only make a folder."""

import io
import json
import os
import sys
import zipfile
from pathlib import Path

import lazuli
import pytest
import torch
from running import command
from torch.export import Dim
from transformers.modeling_outputs import BaseModelOutput

CODE = "__import__('os').mkdir('ran')"


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.offset = torch.nn.Linear(3, 2), torch.tensor([1.0, 2.0])

    def forward(self, x, *, extra):
        with torch.no_grad():
            y = self.layer(torch.cat([x, x[: x.shape[0] // 2]])) + self.offset
        y = torch.cond(extra["flag"], torch.sin, torch.cos, (y,))
        return BaseModelOutput(last_hidden_state=y)


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.fixture(scope="module")
def saved():
    model, content = Model(), io.BytesIO()
    shapes = {"x": {0: Dim.DYNAMIC}, "extra": {"flag": None}}
    keywords = {"extra": {"flag": torch.tensor(True)}}
    program = torch.export.export(model, (torch.ones(8, 3),), keywords, dynamic_shapes=shapes)
    torch.export.save(program, content)
    archive = zipfile.ZipFile(content)
    return model, {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


@pytest.fixture(autouse=True)
def nothing_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert not Path("ran").exists()


def export(records):
    with zipfile.ZipFile("m.pt2", "w") as archive:
        for name, content in records.items():
            archive.writestr(f"m/{name}", content)
    return command("export m.pt2 -o m.mlir")


def pickled():
    torch.save(MakesAFolder(), content := io.BytesIO())
    return content.getvalue()


def test_what_an_export_does_not_need_is_not_read(saved, monkeypatch):
    model, records = saved
    Path("from_the_file.py").write_text(CODE)
    monkeypatch.syspath_prepend(".")
    program = json.loads(records["models/model.json"])
    program["guards_code"] = []
    signature = program["graph_module"]["module_call_graph"][0]["signature"]
    spec = json.loads(signature["out_spec"])
    spec[1]["context"] = json.dumps([{"__enum__": True, "fqn": "from_the_file:x", "name": "y"}])
    signature["out_spec"] = json.dumps(spec)
    changes = {"models/model.json": json.dumps(program), "data/sample_inputs/model.pt": pickled()}
    assert export(records | changes) == 0 and "from_the_file" not in sys.modules
    x, extra = torch.randn(11, 3), {"flag": torch.tensor(False)}
    expected = model(x, extra=extra).last_hidden_state
    torch.testing.assert_close(lazuli.load("m.mlir")(x, extra=extra), expected)


def test_a_guard_is_not_run(saved):
    program = json.loads(saved[1]["models/model.json"]) | {"guards_code": [CODE]}
    export(saved[1] | {"models/model.json": json.dumps(program)})
    assert not Path("ran").exists()


@pytest.mark.parametrize("kind", ["weights", "constants"])
def test_a_pickled_tensor_is_refused_by_name(kind, saved, capsys):
    index = json.loads(saved[1][f"data/{kind}/model_{kind}_config.json"])
    name, payload = next(iter(index["config"].items()))
    payload["use_pickle"] = True
    changes = {
        f"data/{kind}/model_{kind}_config.json": json.dumps(index),
        f"data/{kind}/{payload['path_name']}": pickled(),
    }
    assert export(saved[1] | changes) == 1
    assert f"{name} is pickled" in capsys.readouterr().err
    assert export(saved[1] | {f"data/{kind}/model.pt": pickled()}) == 1
    assert "pickled the weights" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"expr_str": "', f'"expr_str": "{CODE} or ', "could run as code"),
        ("Integer(3)", f'Max(\\"{CODE}\\")', "could run as code"),
        ("torch.ops.aten.cat.default", "torch.os.mkdir", "is not an operator"),
        ("torch.ops.aten.cat.default", "torch.ops.aten.from_file.default", "is not an operator"),
        ('"x"', f'"x={CODE}"', "could run as code"),
        ('"layer.bias"', f'"layer.\\"+{CODE}+\\""', "could run as code"),
        (r"\\\"extra\\\"", rf"\\\"extra={CODE}\\\"", "could run as code"),
    ],
)
def test_code_in_the_program_is_refused(old, new, complaint, saved, capsys):
    text = saved[1]["models/model.json"].decode().replace("Integer(2)", "Integer(3)")
    assert old in text
    assert export(saved[1] | {"models/model.json": text.replace(old, new)}) == 1
    assert complaint in capsys.readouterr().err
