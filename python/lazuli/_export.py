"""``lazuli.export``."""

import contextlib
import inspect
import warnings
from collections.abc import Callable, Sequence
from typing import Any, cast
from unittest import mock

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

from lazuli import _C, _decompositions, _tracing
from lazuli._importer import Function, quoted
from lazuli._module import Module, check_target
from lazuli._nodes import kind_of, line_of, objection_to_value, objections, op_name, value_of
from lazuli._restating import Restate
from lazuli._training import NoticeGradients, TakesGradients, record_step


def _as_module(function: Callable[..., Any]) -> nn.Module:
    if isinstance(function, nn.Module):
        return function
    module = nn.Module()
    module.forward = (
        (lambda *args, **kwargs: function(*args, **kwargs))
        if inspect.isbuiltin(function)
        else function
    )
    if isinstance(owner := getattr(function, "__self__", None), nn.Module):
        module.model = owner
    return module


def _results(output: Any) -> tuple[Any, ...]:
    leaves = [leaf for leaf in tree_leaves(output) if leaf is not None]
    for leaf in leaves:
        if not torch.is_tensor(leaf) and not kind_of(leaf):
            warnings.warn(
                f"the export leaves out a result of type {type(leaf).__name__}", stacklevel=1
            )
    return tuple(leaf for leaf in leaves if torch.is_tensor(leaf) or kind_of(leaf))


def _distinct(examples: Any, seen: set[Tensor]) -> Any:
    """PyTorch would read one input in the place of another if their examples are one tensor."""

    def own(x: Tensor) -> Tensor:
        x = x.detach().clone().requires_grad_(x.requires_grad) if x in seen else x
        seen.add(x)
        return x

    return tree_map_only(Tensor, own, examples)


# PyTorch would keep only the frames of functions that are called `forward`.
@mock.patch.object(torch.fx.proxy.TracerBase, "_filter_traceback_frames", lambda _, frames: frames)
def trace(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], dynamic_shapes: Any
) -> tuple[ExportedProgram, dict[str, str]]:
    """The program, and better names for its weights."""
    model = _as_module(function)
    given = (("an input", x) for x in tree_leaves((args, kwargs)) if torch.is_tensor(x))
    for name, x in (*model.named_parameters(), *model.named_buffers(), *given):
        if x.device.type == "lazy":
            raise ValueError(f"an export needs CPU tensors, and {name} is on {x.device}")
    args, kwargs = _distinct((args, kwargs), {*model.parameters(), *model.buffers()})
    hook = model.register_forward_hook(lambda _, __, output: _results(output))
    with contextlib.suppress(TakesGradients), hook, NoticeGradients(), Restate():
        return torch.export.export(model, args, kwargs, dynamic_shapes=dynamic_shapes), {}
    if dynamic_shapes is not None:
        raise NotImplementedError(
            "a step that computes gradients is exported for fixed shapes only"
        )
    leaves, structure = tree_flatten((args, kwargs))

    def step(*tensors: Tensor) -> tuple[Any, ...]:
        rest = iter(tensors)
        args, kwargs = tree_unflatten(
            [next(rest) if torch.is_tensor(x) else x for x in leaves], structure
        )
        return _results(model(*args, **kwargs))

    inputs = list(filter(torch.is_tensor, leaves))
    names = {weight: name for name, weight in (*model.named_parameters(), *model.named_buffers())}
    replay = record_step(step, inputs, names)
    return torch.export.export(replay, tuple(x.detach() for x in inputs)), replay.names


@_tracing.faithful()
def functionalized(program: ExportedProgram) -> ExportedProgram:
    """With only the ops that reach a backend in the other front ends."""
    from torch._export.utils import _collect_all_valid_cia_ops, _get_decomp_for_cia

    implicit = {op: _get_decomp_for_cia(op) for op in _collect_all_valid_cia_ops()}
    ours = _decompositions.table()
    # PyTorch would keep an op whole that has a CPU kernel as well as an implicit one.
    tables = {op: ours.get(op, parts) for op, parts in implicit.items()}, ours
    split = "torch.export.exported_program._split_decomp_table_to_cia_and_python_decomp"
    # It also warns about its own copying of the program.
    with (
        mock.patch(split, lambda _: tables),
        warnings.catch_warnings(action="ignore", category=FutureWarning),
    ):
        return cast(ExportedProgram, program.run_decompositions(implicit | ours))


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


def lower(program: ExportedProgram, names: dict[str, str], target: str, embed: bool) -> Module:
    _refuse_unsupported(program)
    signature, graph = program.graph_signature, program.graph
    returned: Any = graph.output_node().args[0]
    outputs = list(zip(signature.output_specs, returned, strict=True))
    updates = {spec.target: value for spec, value in outputs if spec.kind.name.endswith("MUTATION")}
    state: dict[Any, Any] = program.state_dict | program.constants

    # Tied weights are one argument, which changes if any of them does.
    groups: dict[Any, list[tuple[str, Node]]] = {}
    function = Function()
    for spec, node in zip(signature.input_specs, graph.find_nodes(op="placeholder"), strict=True):
        if spec.kind != InputKind.USER_INPUT:
            tensor = state[spec.target]
            identity = tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()
            groups.setdefault(identity, []).append((str(spec.target), node))
        elif isinstance(value := value_of(node), Tensor | torch.SymInt):
            groups[node] = [(node.name, node)]
        else:
            function.add_alias(node, value)

    weights: dict[int, tuple[str, Tensor, bool]] = {}
    writes, count = [], 0
    for identity, members in groups.items():
        (name, node), is_weight = members[0], not isinstance(identity, Node)
        written = [updates[member] for member, _ in members if member in updates]
        if is_weight and not written and not any(member.users for _, member in members):
            continue
        if is_weight:
            weights[count] = (
                names.get(name, name),
                state[name].detach(),
                (embed and not written) or not state[name].numel(),
            )
        attributes = (
            f"lazuli.name = {quoted(names.get(name, name))}" + ", lazuli.weight" * is_weight
        )
        function.add_argument(node, attributes, mutable=bool(written))
        if isinstance(value_of(node), Tensor):
            function.bind_shape(node, program.range_constraints)
        for _, member in members[1:]:
            function.add_alias(member, node)
        writes += [(node, value) for value in written[-1:]]
        count += 1

    for node in graph.nodes:
        if node.op == "call_function":
            function.add_node(node)
    for node, value in writes:
        function.overwrite(node, value)
    kinds = (
        OutputKind.USER_OUTPUT,
        OutputKind.LOSS_OUTPUT,
        OutputKind.GRADIENT_TO_PARAMETER,
        OutputKind.GRADIENT_TO_USER_INPUT,
    )
    ir = _C.Ir(
        function.finish(
            [value for spec, value in outputs if spec.kind in kinds and value is not None]
        ),
        "",
    )
    for number, (name, tensor, is_embedded) in weights.items():
        if is_embedded:
            ir.attach(number, name, tensor)
    try:
        ir.lower(target)
    except _C.Refusal as refusal:
        raise NotImplementedError(f"Lazuli cannot export to {target}:\n{refusal}") from None
    return Module(
        ir, {name: tensor for name, tensor, is_embedded in weights.values() if not is_embedded}
    )


def export(
    model: Callable[..., Any] | ExportedProgram,
    args: Sequence[Any] = (),
    kwargs: dict[str, Any] | None = None,
    target: str = "torch",
    dynamic_shapes: Any = None,
    weights: str = "embedded",
) -> Module:
    """Traces a module or a function on example inputs, and gives it as MLIR.

    `target` is ``"torch"``, ``"linalg"``, ``"tosa"`` or ``"stablehlo"``. `dynamic_shapes` is as for
    ``torch.export.export``. With ``weights="arguments"`` the weights stay out of the IR.
    """
    check_target(target)
    if weights not in ("embedded", "arguments"):
        raise ValueError(f"weights is 'embedded' or 'arguments', not {weights!r}")
    if not isinstance(args, tuple | list):
        raise TypeError(f"args must be a tuple of example inputs, not a {type(args).__name__}")
    if not isinstance(model, ExportedProgram):
        program, names = trace(model, tuple(args), kwargs or {}, dynamic_shapes)
    elif dynamic_shapes is None:
        program, names = model, {}
    else:
        raise ValueError(
            "an ExportedProgram already has its shapes; give dynamic_shapes to torch.export"
        )
    return lower(functionalized(program), names, target, weights == "embedded")
