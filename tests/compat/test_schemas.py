import importlib.util
import subprocess
import sys

import pytest
import torch
import torch._inductor.inductor_prims
import torch.ao.quantization.fx._decomposed
import torchvision  # noqa: F401 (has schemas)
import transformers.integrations.moe  # noqa: F401 (has a schema)
from lazuli import _C
from lazuli._dynamo import attention, experts  # noqa: F401 (have schemas)

# Ops that the oldest supported release does not have.
LATER = {"aten::_upsample_lanczos2d_aa": "2.12", "aten::_upsample_lanczos2d_aa_backward": "2.12"}


def test_each_definition_matches_its_schema():
    mismatches = {}
    # It is not to be had beside every release.
    has_torchao = importlib.util.find_spec("torchao") and importlib.import_module("torchao")
    for name in _C.signatures():
        base, _, overload = name.partition(".")
        if base.startswith("torchao::") and not has_torchao:
            continue
        if torch.__version__ >= LATER.get(base, "0"):
            mismatches[name] = _C.schema_mismatch(str(torch._C._get_schema(base, overload)))
    assert len(mismatches) > 500
    assert not {name: why for name, why in mismatches.items() if why}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("Tensor self, int dim, bool half_to_float, bool safe=False", "`bool safe`"),
        ("Tensor self, bool half_to_float, int dim", "`bool half_to_float`"),
        ("Tensor self, int[] dim, bool half_to_float", "`int[] dim`"),
        ("Tensor self, int? dim, bool half_to_float", "`int? dim`"),
        ("Tensor self, int dim", "more arguments"),
    ],
)
def test_a_changed_schema_is_noticed(arguments, cause):
    assert cause in _C.schema_mismatch(f"aten::_softmax({arguments}) -> Tensor")


# As a later torchvision might define them. The first is recorded, and the second has a kernel.
GROWN_OPS = """
import lazuli, pytest, torch
from counters import count

SCHEMAS = {
    "roi_align": "Tensor x, Tensor boxes, float scale, int h, int w, int ratio, bool aligned",
    "nms": "Tensor x, Tensor scores, float threshold",
}
for name, known in SCHEMAS.items():
    torch.library.define(f"torchvision::{name}", f"({known}, float gain) -> Tensor")
    torch.library.impl(f"torchvision::{name}", "cpu", lambda x, *rest: x * rest[-1])
    torch.library.register_fake(f"torchvision::{name}", lambda x, *_: torch.empty_like(x))

ops = torch.ops.torchvision
for name, call, x, y in [
    ("roi_align", lambda *xy: ops.roi_align(*xy, 1.0, 2, 2, 1, True, 3.0), (1, 1, 2, 2), (1, 5)),
    ("nms", lambda *xy: ops.nms(*xy, 0.5, 3.0), (2, 4), (2,)),
]:
    x, y = torch.rand(x), torch.zeros(y)
    assert torch.equal(call(x.to("lazy"), y.to("lazy")).cpu(), x * 3)
    assert torch.equal(torch.compile(call, backend="lazuli")(x, y), x * 3)
    assert count(f"torchvision::{name}") == 2
    with pytest.raises(NotImplementedError, match="float gain"):
        lazuli.export(call, (x, y))
"""


def test_an_op_with_a_new_argument_falls_back(fallbacks, pytestconfig):
    subprocess.run(
        [sys.executable, "-c", GROWN_OPS], cwd=pytestconfig.rootpath / "tests", check=True
    )
