"""``lazuli.export``."""

import copy
import dataclasses
import json
import operator
import warnings
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import GraphModule, Node

from lazuli import _C, _holders
from lazuli._compat import flex_attention, tracing_patches
from lazuli._export import decisions, model_tracing
from lazuli._export.dim_names import DimNames
from lazuli._export.guards import Guards, essential
from lazuli._export.model_tracing import Trace
from lazuli._fx import decompositions, expanded_writes, keeping, substitution
from lazuli._fx.importer import Function
from lazuli._fx.nodes import line_of, objection_to_value, objections, op_name, value_of
from lazuli._fx.torch_text import quoted
from lazuli._modules import origins
from lazuli._modules.calling import as_pairs
from lazuli._modules.module import Module, check_target

# As text they take twice that, and other tools count a file's bytes in 32 bits.
_MOST_EMBEDDED_BYTES = 2 * 10**9


def _implicit_ops(program: ExportedProgram, ours: Collection[Any]) -> set[OpOverload]:
    """Those that PyTorch must be told to take apart. Naming all takes a third of a small export."""
    from torch._export.utils import _is_preservable_cia_op

    having = torch._C._dispatch_get_registrations_for_dispatch_key
    ambiguous = set(having("CompositeImplicitAutograd")) & set(having("CPU"))
    paths = (name.replace("::", ".") + ".default" * ("." not in name) for name in ambiguous)
    ops = {*ours, *(operator.attrgetter(path)(torch.ops) for path in paths)}
    ops.update(node.target for node in keeping.calls_in(program.graph_module))
    return {op for op in ops if isinstance(op, OpOverload) and _is_preservable_cia_op(op)}


def _restated(original: ExportedProgram) -> ExportedProgram:
    """A copy, since the program may be the user's."""
    program, module = copy.copy(original), original.graph_module
    if expanded_writes.written_expands(module):
        program._graph_module = GraphModule(module, copy.deepcopy(module.graph))
        program._graph_module.meta = module.meta
        if expand := expanded_writes.restate(program.graph_module):
            file, line = line_of(expand)
            raise NotImplementedError(
                f"Lazuli cannot export:\n{file}:{line}: {expanded_writes.REASON}"
            )
    return program


@tracing_patches.unfolding_as_views()
@tracing_patches.resizing_whole()
@tracing_patches.keeping_checks()
@tracing_patches.pooling_without_guards()
@tracing_patches.slicing_without_guards()
def functionalized(trace: Trace, kept: Collection[OpOverload] = ()) -> Trace:
    """With only the ops that reach a backend in the other front ends, and those that stay whole."""
    from torch._export.utils import _get_decomp_for_cia

    program = _restated(trace.program)
    decided = decisions.InDecompositions()
    table = decompositions.table(decided.watched)
    whole = {*kept, *keeping.RECURRENT - table.keys()}
    ours = {op: function for op, function in table.items() if op not in whole}
    implicit = {op: _get_decomp_for_cia(op) for op in _implicit_ops(trace.program, ours)}
    implicit |= dict.fromkeys(
        filter(decompositions.is_implicit, whole), lambda *_, **__: NotImplemented
    )
    # With examples it would run the guards' source, and so add guards on their own branches.
    program._example_inputs = None
    # It also warns about its own copying of the program.
    with (
        tracing_patches.decomposing_by({op: ours.get(op, f) for op, f in implicit.items()}, ours),
        warnings.catch_warnings(action="ignore", category=FutureWarning),
        substitution.substituted(program.graph_module, flex_attention.SUBSTITUTES),
    ):
        program = program.run_decompositions(implicit | ours)
    keeping.attach_definitions(keeping.calls_in(program.graph_module), kept, table)
    # Taking an op apart may add guards.
    guards = essential(program) + decided.guards()
    return dataclasses.replace(trace, program=program, guards=trace.guards + guards)


def _refuse_unsupported(program: ExportedProgram) -> None:
    lines = []
    for node in program.graph.nodes:
        if node.op == "placeholder" and (reason := objection_to_value(value_of(node))):
            lines.append(f"{node.name}: {reason}")
        for culprit, reason in objections(node):
            file, line = line_of(culprit)
            lines.append(f"{f'{file}:{line}: ' if file else ''}{op_name(culprit)}: {reason}")
    if lines:
        advice = "lazuli.register_decomposition(op, function) can supply an op."
        raise NotImplementedError(
            "\n".join(["Lazuli cannot export:", *dict.fromkeys(lines), advice])
        )


def lower(
    trace: Trace,
    target: str,
    embed: bool | None,
    kept: Collection[OpOverload] = (),
    locations: bool = False,
) -> Module:
    program, names = trace.program, trace.weight_names
    _refuse_unsupported(program)
    signature, graph = program.graph_signature, program.graph
    returned: Any = graph.output_node().args[0]
    outputs = list(zip(signature.output_specs, returned, strict=True))
    # An input and a weight may have the same name.
    updates = {
        (spec.kind != OutputKind.USER_INPUT_MUTATION, spec.target): value
        for spec, value in outputs
        if spec.kind.name.endswith("MUTATION")
    }
    state: dict[Any, Any] = program.state_dict | program.constants

    placeholders = list(zip(signature.input_specs, graph.find_nodes(op="placeholder"), strict=True))
    given = [node for spec, node in placeholders if spec.kind == InputKind.USER_INPUT]
    input_names = dict(zip(given, trace.input_names, strict=True))
    inputs = {name: node for node, name in input_names.items() if name not in trace.floats}
    floats = [node for node, name in input_names.items() if name in trace.floats]
    for node in floats:
        node.meta["val"] = 0.0
    guards, dim_names = Guards(program, inputs), DimNames(trace.dim_names, inputs)
    guards.add(trace.guards)

    # Tied weights are one argument, which changes if any of them does.
    groups: dict[Any, list[tuple[str, Node]]] = {}
    function = Function(shows_modules=locations, has_pairs=True)
    for spec, node in placeholders:
        if spec.kind != InputKind.USER_INPUT:
            tensor = state[spec.target]
            identity = tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()
            groups.setdefault(identity, []).append((str(spec.target), node))
        elif isinstance(value := value_of(node), Tensor | torch.SymInt) or node in floats:
            groups[node] = [(node.name, node)]
        else:
            function.add_alias(node, value)

    total = sum(state[members[0][0]].nbytes for key, members in groups.items() if key not in given)
    embed = total <= _MOST_EMBEDDED_BYTES if embed is None else embed
    weights: dict[int, tuple[str, Tensor, bool]] = {}
    writes, count = [], 0
    for identity, members in groups.items():
        (name, node), is_weight = members[0], not isinstance(identity, Node)
        written = [
            updates[is_weight, member] for member, _ in members if (is_weight, member) in updates
        ]
        if is_weight and not written and not any(member.users for _, member in members):
            continue
        if is_weight:
            weights[count] = (
                names.get(name, name),
                as_pairs(state[name].detach()),
                (embed and not written) or not state[name].numel(),
            )
        attributes = f"lazuli.name = {quoted(input_names.get(node) or names.get(name, name))}"
        if isinstance(value := value_of(node), torch.SymInt):
            attributes += f", lazuli.hint = {value.node.hint}"
        if node in input_names and (order := trace.dim_orders.get(input_names[node])):
            order = [*order, len(order)] if value.is_complex() else order
            attributes += f", lazuli.dim_order = dense<{list(order)}> : tensor<{len(order)}xi64>"
        attributes = ", ".join([attributes, *dim_names.attributes(value)])
        function.add_argument(
            node, attributes + ", lazuli.weight = true" * is_weight, mutable=bool(written)
        )
        if isinstance(value, Tensor):
            guards.bind_shape(function, node)
        for _, member in members[1:]:
            function.add_alias(member, node)
        writes += [(node, value) for value in written[-1:]]
        count += 1

    guards.write(function)
    for node in graph.nodes:
        if node.args and node.args[0] in floats:
            function.add_alias(node, node.args[0])
        elif node.op == "call_function":
            function.add_node(node)
    for node, value in writes:
        function.overwrite(node, value)
    kinds = (
        OutputKind.USER_OUTPUT,
        OutputKind.LOSS_OUTPUT,
        OutputKind.GRADIENT_TO_PARAMETER,
        OutputKind.GRADIENT_TO_USER_INPUT,
    )
    labels = iter(trace.result_names)
    results, result_attributes = [], []
    for spec, value in outputs:
        label = next(labels, "") if spec.kind == OutputKind.USER_OUTPUT else ""
        if spec.kind in kinds and value is not None:
            results.append(value)
            named = [f"lazuli.name = {quoted(label)}"] * bool(label)
            result_attributes.append(", ".join(named + dim_names.attributes(value_of(value))))
    ir = _C.Ir(function.finish(results, result_attributes), "")
    for number, (name, tensor, is_embedded) in weights.items():
        if is_embedded:
            ir.attach(number, name, tensor)
    try:
        ir.lower(target, keeping.argument_names(kept))
    except _C.Refusal as refusal:
        raise NotImplementedError(f"Lazuli cannot export to {target}:\n{refusal}") from None
    if trace.held_settings:
        ir = ir.with_attribute(_holders.SETTINGS, json.dumps(trace.held_settings))
    if locations:
        ir = ir.with_attribute("lazuli.locations", "source")
    arguments = {name: tensor for name, tensor, is_embedded in weights.values() if not is_embedded}
    known = {
        name: trace.origins.get(name) or origins.of_tensor(x)
        for name, x, _ in weights.values()
        if x.numel()
    }
    return Module(ir, arguments, known)


def export(
    model: Callable[..., Any] | ExportedProgram,
    args: Sequence[Any] = (),
    kwargs: dict[str, Any] | None = None,
    target: str = "torch",
    dynamic_shapes: Any = None,
    weights: str | None = None,
    *,
    keep: Iterable[Any] = (),
    locations: bool = False,
) -> Module:
    """Traces a module or a function on example inputs, and gives it as MLIR.

    `target` is ``"torch"``, ``"linalg"``, ``"tosa"`` or ``"stablehlo"``. `dynamic_shapes` is as for
    ``torch.export.export``. With ``weights="arguments"`` the weights stay out of the IR, as by
    default they do beyond 2 GB. The ops in `keep`, such as ``"aten::gelu"``, stay whole. With
    `locations`, each op shows its source line and the path of its module.
    """
    check_target(target)
    if weights not in ("embedded", "arguments", None):
        raise ValueError(f"weights is 'embedded' or 'arguments', not {weights!r}")
    if not isinstance(args, tuple | list):
        raise TypeError(f"args must be a tuple of example inputs, not a {type(args).__name__}")
    kept = keeping.named(keep)
    if not isinstance(model, ExportedProgram):
        trace = model_tracing.trace(model, tuple(args), kwargs or {}, dynamic_shapes)
    elif dynamic_shapes is None:
        trace = model_tracing.of_program(model)
    else:
        raise ValueError(
            "an ExportedProgram already has its shapes; give dynamic_shapes to torch.export"
        )
    if trace.is_step and (implicit := sorted(filter(decompositions.is_implicit, kept), key=str)):
        raise ValueError(
            f"a training step cannot keep {implicit[0].name()}, which autograd takes apart; keep "
            "the ops that it becomes, such as aten::native_layer_norm or aten::addmm"
        )
    embed = weights == "embedded" if weights else None
    return lower(functionalized(trace, kept), target, embed, kept, locations)
