"""Each probe asks PyTorch alone for what a patch is there to bring about."""

import contextlib
import sys

import pytest
import torch
import torch.nn.functional as F
from lazuli._compat import benchmark_patches, differences, symbol_patches, tracing_patches
from lazuli._compat.releases import SUPPORTED
from lazuli._export import decisions
from torch._dynamo.backends.common import aot_autograd
from torch.export import Dim
from torch.fx.experimental import symbolic_shapes

aten = torch.ops.aten


def export(function, x, is_dynamic=False):
    module = torch.nn.Module()
    module.forward = function
    sizes = [[Dim.STATIC] * (x.dim() - 1) + [Dim.AUTO]] if is_dynamic else None
    return torch.export.export(module, (x,), dynamic_shapes=sizes)


def targets(graph):
    return {node.target for node in graph.nodes}


def compiled(function, x):
    """The result, and the ops that a backend gets."""
    seen = set()

    def backend(module, _):
        seen.update(targets(module.graph))
        return module

    torch.compiler.reset()
    return torch.compile(function, backend=aot_autograd(fw_compiler=backend))(x), seen


def guards_of(program):
    (x,) = program.graph.find_nodes(op="placeholder")
    return [guard.expr for guard in x.meta["val"].fake_mode.shape_env.guards]


def writes_through_windows():
    def write(x):
        y = x.clone()
        y.unfold(0, 2, 3).add_(1)
        return y

    return torch.equal(compiled(write, torch.ones(7))[0], write(torch.ones(7)))


def resizes_whole():
    _, ops = compiled(lambda x: F.interpolate(x, (5, 5), mode="bilinear"), torch.ones(1, 1, 3, 3))
    return aten.upsample_bilinear2d.default in ops


def keeps_an_unused_lookup():
    program = export(lambda x: (torch.ones(3).index_select(0, x), x + 1)[1], torch.tensor([0]))
    return aten.index_select.default in targets(program.run_decompositions({}).graph)


def pools_without_a_guard():
    program = export(lambda x: F.avg_pool2d(x, 2, 3, ceil_mode=True), torch.ones(1, 8, 20), True)
    return not [guard for guard in guards_of(program) if not str(guard).startswith("Ne")]


def slices_without_a_guard():
    program = export(lambda x: x[:512], torch.ones(20), True)
    return not any("512" in str(each) for each in guards_of(program) if "Min" not in str(each))


def notes_a_line_outside_forward():
    (node,) = export(lambda x: x.sin(), torch.ones(2)).graph.find_nodes(
        op="call_function", target=aten.sin.default
    )
    return "x.sin()" in (node.stack_trace or "")


def takes_apart_an_op_that_is_not_named():
    program = export(lambda x: F.linear(x, x), torch.ones(2, 2))
    return aten.linear.default not in targets(program.run_decompositions({}).graph)


def takes_a_size_for_an_int():
    answers = []
    export(lambda x: (answers.append(isinstance(x.size(0), int)), x + 1)[1], torch.ones(4), True)
    return answers == [True]


def counts_steps_in_tensors():
    weight = torch.ones(2, requires_grad=True)
    weight.grad = torch.ones(2)
    with contextlib.suppress(AssertionError):
        torch.optim.Adam([weight], capturable=True, foreach=False).step()
    return bool((weight < 1).all())


def samples_in_order():
    return torch.randperm(50).tolist() == list(range(50))


@pytest.mark.parametrize(
    ("patch", "probe"),
    [
        (tracing_patches.unfolding_as_views, writes_through_windows),
        (tracing_patches.resizing_whole, resizes_whole),
        (tracing_patches.keeping_checks, keeps_an_unused_lookup),
        (tracing_patches.pooling_without_guards, pools_without_a_guard),
        (tracing_patches.slicing_without_guards, slices_without_a_guard),
        (tracing_patches.keeping_all_frames, notes_a_line_outside_forward),
        (lambda: tracing_patches.decomposing_by({}, {}), takes_apart_an_op_that_is_not_named),
        (symbol_patches.posing_as_numbers, takes_a_size_for_an_int),
        (differences.as_if_compiling, counts_steps_in_tensors),
        (benchmark_patches.sampling_in_order, samples_in_order),
    ],
)
def test_a_patch_serves_and_is_still_needed(patch, probe):
    with patch():
        assert probe()
    assert not probe()


def test_only_listening_shows_a_question_about_an_empty_size():
    def trace():
        return export(lambda x: x + 1 if x.size(0) > 0 else x, torch.ones(4), True)

    assert not guards_of(trace())
    assert [guard for guard in decisions.trace(trace)[1] if str(guard).endswith("> 0")]


def test_audit_hooks_still_miss_a_mapped_file(tmp_path):
    (path := tmp_path / "weights").write_bytes(b"1234")
    seen = []
    sys.addaudithook(lambda event, details: event == "open" and seen.append(details[0]))
    assert torch.UntypedStorage.from_file(str(path), nbytes=4).tolist() == list(b"1234")
    assert str(path) not in seen


def test_the_oldest_releases_still_lack_what_is_bridged():
    assert hasattr(symbolic_shapes, "optimization_hint") == (torch.__version__ >= "2.12")
    assert hasattr(torch.compiler, "_compile_session_context") == (torch.__version__ >= "2.13")
    assert "2.11" in SUPPORTED, "drop what `_compat/` keeps for it"
