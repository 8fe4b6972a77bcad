"""Traces a model into a program that does what each of its calls does, or refuses it."""

import contextlib
import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram, ShapesCollection
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

from lazuli import _holders
from lazuli._compat import tracing_patches
from lazuli._export import decisions, detection, float_inputs, guards, input_names, layouts
from lazuli._export.held_inputs import HeldInputs
from lazuli._export.rehearsal import Journal, rehearse
from lazuli._export.restating import Restate
from lazuli._export.training import NoticeGradients, TakesGradients, record_step
from lazuli._fx.nodes import kind_of
from lazuli._modules.origins import Origin
from lazuli._python_state import Snapshot


@dataclass(frozen=True)
class Trace:
    program: ExportedProgram
    # One for each leaf of the arguments.
    input_names: list[str]
    # Beside the ranges of the sizes, as relations in SymPy or as Python source.
    guards: list[Any] = field(default_factory=list)
    # Better ones than the program has.
    weight_names: dict[str, str] = field(default_factory=dict)
    # For the inputs, by name, that must lie in memory as their examples do.
    dim_orders: dict[str, list[int]] = field(default_factory=dict)
    # One for each of the program's results, which may be empty.
    result_names: list[str] = field(default_factory=list)
    # By the symbol of a dynamic size.
    dim_names: dict[Any, str] = field(default_factory=dict)
    # For each argument that is an object with tensors, its other attributes.
    held_settings: list[dict[str, str]] = field(default_factory=list)
    # The names of the inputs that are Python floats. The program takes tensors for them.
    floats: set[str] = field(default_factory=set)
    is_step: bool = False
    # For the weights, by name, whose tensors do not tell it.
    origins: dict[str, Origin] = field(default_factory=dict)


def of_program(program: ExportedProgram) -> Trace:
    return Trace(
        program,
        input_names.of_program(program),
        guards.of_program(program),
        result_names=input_names.of_program_results(program),
    )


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


def _distinct(examples: Any, weights: Iterable[Tensor]) -> Any:
    """PyTorch would trace inputs whose examples share memory as if they always did."""
    seen = {weight.untyped_storage() for weight in weights if weight.layout == torch.strided}

    def own(x: Tensor) -> Tensor:
        if x.layout != torch.strided:
            return x
        is_copied = x.untyped_storage() in seen or x.is_inference()
        with layouts.counting_writes():
            x = (x.detach().clone() if is_copied else x.detach()).requires_grad_(x.requires_grad)
        seen.add(x.untyped_storage())
        return x

    return tree_map_only(Tensor, own, examples)


class _Tracer:
    def __init__(self, function: Callable[..., Any], args: Any, kwargs: Any) -> None:
        self._model = model = _as_module(function)
        self._roots = {
            "self" if model is function else getattr(function, "__name__", "self"): function
        }
        self._held = HeldInputs((args, kwargs))
        args, kwargs = self._examples = _holders.opened((args, kwargs))
        given = (("an input", x) for x in tree_leaves((args, kwargs)) if torch.is_tensor(x))
        for name, x in (*model.named_parameters(), *model.named_buffers(), *given):
            if x.device.type == "lazy":
                raise ValueError(f"an export needs CPU tensors, and {name} is on {x.device}")
        self._call = _distinct((args, kwargs), [*model.parameters(), *model.buffers()])
        self._leaves, self._structure = tree_flatten(self._call)
        self._inputs = list(filter(torch.is_tensor, self._leaves))
        self._names = input_names.of_call(model.forward, args, kwargs)
        self._start = Snapshot(self._roots, copies=True)
        self._changes_state = False
        self._floats: set[int] = set()
        self._result_names: list[str] = []
        self._layouts = layouts.LayoutWatch()

    def _step(self, *tensors: Tensor) -> tuple[Any, ...]:
        rest = iter(tensors)
        leaves = [next(rest) if torch.is_tensor(x) else x for x in self._leaves]
        args, kwargs = self._held.close(tree_unflatten(leaves, self._structure))
        self._layouts.begin(leaves)
        with self._layouts:
            output = self._model(*args, **kwargs)
        self._layouts.end()
        return self._results(output, leaves)

    def _results(self, output: Any, inputs: list[Any]) -> tuple[Any, ...]:
        """A held tensor that the call has replaced gives a further result, of the same name."""
        names = dict(zip(map(id, inputs), self._names, strict=False))
        replaced = [(names[id(old)], new) for old, new in self._held.replacements()]
        self._result_names, results = [], []
        for name, leaf in input_names.of_results(output) + replaced:
            if torch.is_tensor(leaf) or kind_of(leaf):
                self._result_names.append(name)
                results.append(leaf)
            elif leaf is not None and leaf not in self._held:
                warnings.warn(
                    f"the export leaves out a result of type {type(leaf).__name__}", stacklevel=1
                )
        return tuple(results)

    def _dim_orders(self) -> dict[str, list[int]]:
        return {
            self._names[i]: layouts.dim_order(self._leaves[i], self._names[i])
            for i in self._layouts.sensitive
            if self._leaves[i].dim()
        }

    @contextlib.contextmanager
    def _restoring(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._start.restore()

    def _export(self, call: Any, dynamic_shapes: Any) -> ExportedProgram:
        """PyTorch puts attributes back when it has traced, so a change shows only meanwhile."""
        before = []
        inputs: list[Any] = []

        def begin(_: Any, args: Any, kwargs: Any) -> Any:
            before.append(Snapshot(self._roots, is_tracing=True))
            if len(before) > 1:
                return None
            inputs[:] = tree_leaves((args, kwargs))
            self._layouts.begin(inputs)
            return self._held.close(float_inputs.as_floats((args, kwargs), self._floats))

        def end(_: Any, __: Any, output: Any) -> tuple[Any, ...]:
            after = Snapshot(self._roots, is_tracing=True)
            self._changes_state |= bool(before.pop().differences(after))
            if not before:
                self._layouts.end()
            return self._results(output, inputs)

        with (
            self._restoring(),
            self._model.register_forward_pre_hook(begin, prepend=True, with_kwargs=True),
            self._model.register_forward_hook(end),
            NoticeGradients(),
            Restate(),
            detection.restated(),
            self._layouts,
        ):
            return torch.export.export(self._model, *call, dynamic_shapes=dynamic_shapes)

    def inference(self, dynamic_shapes: Any) -> Trace:
        conditions: list[Any] = []
        dims: dict[Any, str] = {}
        if isinstance(dynamic_shapes, ShapesCollection):  # it knows the user's own tensors
            dynamic_shapes = dynamic_shapes.dynamic_shapes(self._model, *self._examples)
        self._floats, dynamic_shapes = float_inputs.find(self._model, self._call, dynamic_shapes)
        call = float_inputs.as_tensors(self._call, self._floats)
        if dynamic_shapes is None:
            program = self._export(call, None)
        else:
            program, conditions = decisions.trace(lambda: self._export(call, dynamic_shapes))
            dims, minima = guards.declared_dims(program, self._model, call, dynamic_shapes)
            conditions += minima
        if self._changes_state:
            self._rehearse_inference()
        conditions += guards.essential(program)
        return Trace(
            program,
            self._names,
            conditions,
            {},
            self._dim_orders(),
            self._result_names,
            dims,
            floats={self._names[number] for number in self._floats},
        )

    def _rehearse_inference(self) -> None:
        buffers = [(module._buffers, dict(module._buffers)) for module in self._model.modules()]
        journal = Journal()

        def put_buffers_back() -> list[Tensor]:
            for now, before in buffers:
                now.update(before)
            return []

        with self._restoring(), contextlib.ExitStack() as stack:
            stack.callback(journal.undo)
            rehearse(
                self._step, self._inputs, lambda: Snapshot(self._roots), journal, put_buffers_back
            )

    def training(self) -> Trace:
        weights = *self._model.named_parameters(), *self._model.named_buffers()
        names = {weight: name for name, weight in weights}
        # With oneDNN an LSTM would be one op, which has no definition.
        with self._restoring(), torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
            replay = record_step(self._step, self._inputs, names, lambda: Snapshot(self._roots))
        program = torch.export.export(replay, tuple(x.detach() for x in self._inputs))
        pairs = zip(self._names, self._leaves, strict=True)
        tensor_names = [name for name, x in pairs if torch.is_tensor(x)]
        return Trace(
            program,
            tensor_names,
            [],
            replay.names,
            self._dim_orders(),
            self._result_names,
            origins=replay.origins,
        )


@tracing_patches.keeping_all_frames()
@tracing_patches.keeping_checks()
@tracing_patches.pooling_without_guards()
@tracing_patches.slicing_without_guards()
def trace(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], dynamic_shapes: Any
) -> Trace:
    tracer = _Tracer(function, args, kwargs)
    holders = filter(_holders.is_holder, tree_leaves((args, kwargs)))
    settings = list(map(_holders.settings_of, holders))
    with contextlib.suppress(TakesGradients):
        return replace(tracer.inference(dynamic_shapes), held_settings=settings)
    if dynamic_shapes is not None:
        raise NotImplementedError(
            "a step that computes gradients is exported for fixed shapes only"
        )
    return replace(tracer.training(), held_settings=settings, is_step=True)
