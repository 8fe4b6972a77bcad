"""The backend of ``torch.compile(model, backend="lazuli")``."""

import contextlib
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._dynamo.backends.common import aot_autograd
from torch._guards import TracingContext
from torch.fx import GraphModule, Node, map_arg

from lazuli._compat import flex_attention, tracing_patches
from lazuli._dynamo import aliasing, attention, experts, garbage, rematerialization
from lazuli._dynamo.kept_ops import KeptOps
from lazuli._dynamo.partition import Options, is_view, partition, whole_fallback
from lazuli._fx import expanded_writes, substitution
from lazuli._fx.nodes import value_of

aten = torch.ops.aten
_Runner = Callable[[list[Any]], Any]


def _runner(module: GraphModule, options: Options) -> _Runner:
    graph = module.graph
    inputs = graph.find_nodes(op="placeholder")
    outputs: Any = graph.output_node().args[0]
    constants = {
        node: operator.attrgetter(node.target)(module) for node in graph.find_nodes(op="get_attr")
    }
    steps = partition([node for node in graph.nodes if node.op == "call_function"], options)
    needs_room = garbage.are_large(graph.output_node().all_input_nodes)

    def run(arguments: list[Any]) -> Any:
        if needs_room:
            garbage.collect()
        values = dict(zip(inputs, arguments, strict=True)) | constants
        arguments.clear()
        for step in steps:
            step(values)
        return list(map_arg(outputs, values.__getitem__))

    return run


def _boxed(run: _Runner) -> _Runner:
    """Tells AOTAutograd that it takes a list, which it may empty."""
    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def _saved_images(module: GraphModule, visible: int) -> set[Node]:
    """What only backward reads may keep the layout that convolutions work in."""
    targets = {node.target for node in module.graph.nodes}
    if aten.convolution.default not in targets or aten.as_strided.default in targets:
        return set()
    outputs: Any = module.graph.output_node().args[0]
    images = {
        node
        for node in outputs[visible:]
        if isinstance(value := value_of(node), Tensor) and value.dim() == 4
    }
    return {
        node for node in images.difference(outputs[:visible]) if not any(map(is_view, node.users))
    }


def _saving_runner(module: GraphModule, weights: set[Node], images: set[Node]) -> _Runner:
    """A hook on saved tensors reads the images too, and must see eager's strides."""
    runner = functools.cache(
        lambda is_hooked: _runner(module, Options(weights, () if is_hooked else images))
    )

    def current() -> _Runner:
        hooks = torch._C._autograd._top_saved_tensors_default_hooks(True)
        return runner(bool(images and hooks))

    current()  # so that an error shows while compiling
    return lambda arguments: current()(arguments)


def _written(module: GraphModule, facts: Any) -> list[int]:
    """The inputs that the graph writes, or AOTAutograd after it."""
    copies = module.graph.find_nodes(op="call_function", target=aten.copy_.default)
    inside = {node.args[0] for node in copies}
    after = {i for i, info in enumerate(facts.input_info) if info.mutates_data}
    inputs = module.graph.find_nodes(op="placeholder")
    return [i for i, node in enumerate(inputs) if node in inside or i in after]


def _forward(
    module: GraphModule, _examples: Sequence[Any], guard: aliasing.Guard, learns: bool
) -> _Runner:
    facts: Any = TracingContext.get().fw_metadata
    inputs = module.graph.find_nodes(op="placeholder")
    weights = {
        inputs[i]
        for i in facts.static_input_indices
        if not (learns and facts.input_info[i].requires_grad)
    }
    weights.update(module.graph.find_nodes(op="get_attr"))
    if learns:
        run = _saving_runner(module, weights, _saved_images(module, facts.num_forward))
    else:
        run = _runner(module, Options(weights))
    return _boxed(guard.around_forward(run, len(inputs), _written(module, facts)))


@tracing_patches.unfolding_as_views()
@tracing_patches.resizing_whole()
def backend(module: GraphModule, examples: Sequence[Any], **_for_inductor: object) -> Any:
    """``torch.compile`` hands on its ``mode`` and ``options``, which only tune Inductor."""
    if expand := expanded_writes.restate(module):
        return whole_fallback(module, "aten::expand", expanded_writes.REASON, expand)
    guard = aliasing.Guard(module, examples)
    learns = torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in examples)
    # Backward would repeat an op that is kept for its check alone.
    checks = contextlib.nullcontext() if learns else tracing_patches.keeping_checks()
    kept = KeptOps()
    substitutes = flex_attention.SUBSTITUTES | experts.substitutes()
    if aten.scaled_dot_product_attention.default not in kept.ops:
        substitutes |= attention.SUBSTITUTES
    with substitution.substituted(module, substitutes), checks, kept.staying_whole():
        compiled = aot_autograd(
            fw_compiler=kept.defining(functools.partial(_forward, guard=guard, learns=True)),
            inference_compiler=kept.defining(
                functools.partial(_forward, guard=guard, learns=False)
            ),
            bw_compiler=kept.defining(lambda backward, _: _boxed(_runner(backward, Options()))),
            partition_fn=rematerialization.partition,
            decompositions=kept.decompositions,
            keep_inference_input_mutations=True,
        )(module, examples)
    return guard.around_call(compiled)
