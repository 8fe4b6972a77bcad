"""A seeded slice of `make conformance`, held against the verdicts in docs/ops.md."""

import random

import pytest

from conformance.entries import ENTRIES, dtypes_of, family_of
from conformance.exclusions import reason_for
from conformance.judge import judge
from conformance.summary import main_dtype
from conformance.trials import Trial

NAMES = [name for name, op in ENTRIES.items() if main_dtype(op)]
SAMPLES = 3


@pytest.mark.parametrize("name", NAMES)
def test_on_the_lazy_device(name, fallbacks):
    other = random.Random(name).choice(dtypes_of(ENTRIES[name]))
    found, more = (
        judge(name, "lazy", dtype, SAMPLES)["lazy"] for dtype in (main_dtype(ENTRIES[name]), other)
    )
    assert "wrong" not in (found["verdict"], more["verdict"]), (found, more)
    assert found["verdict"] == "compiled" or family_of(name) or reason_for(name), found


@pytest.mark.parametrize("name", NAMES)
def test_other_forms_and_ten_sizes(name, fallbacks):
    for way in "forms", "sizes":
        for found in judge(name, way, main_dtype(ENTRIES[name])).values():
            assert found["verdict"] != "wrong", found


@pytest.mark.parametrize("traced_by", ["compile", "export"])
@pytest.mark.parametrize("name", random.Random(0).sample(NAMES, 60))
def test_through_a_tracer(name, traced_by, fallbacks):
    for found in judge(name, traced_by, main_dtype(ENTRIES[name]), SAMPLES).values():
        assert found["verdict"] != "wrong", found


@pytest.mark.parametrize("way", ["lazy", "compile", "export"])
def test_the_judge_sees_a_small_error(way, monkeypatch):
    def run_eagerly(trial, original=Trial.run_eagerly):
        original(trial)
        trial.expected["results"][0].mul_(1.001)
        trial.exact = trial.expected

    monkeypatch.setattr(Trial, "run_eagerly", run_eagerly)
    assert {found["verdict"] for found in judge("cosh", way, "float32").values()} == {"wrong"}
