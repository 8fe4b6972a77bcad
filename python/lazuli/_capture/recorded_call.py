"""One call of a captured function, as it is traced and as it is replayed."""

import gc
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from lazuli import _C
from lazuli._capture.arguments import Arguments, is_on_device
from lazuli._capture.guards import Guards
from lazuli._capture.optimizer_steps import Steps
from lazuli._lazy import optimizers
from lazuli._python_state import PLAIN, Snapshot

#: What a replay gives if it has done nothing, so that the call must be traced.
DECLINED = object()


def _gradients(leaves: list[Tensor]) -> list[Any]:
    return [leaf.grad for leaf in leaves]


def _present(gradients: list[Any]) -> list[Tensor]:
    return [grad for grad in gradients if grad is not None]


class RecordedCall:
    """The gradients of all leaves that the function can reach are arguments and results too.

    Each result is kept as a source: ``("made", n)`` for the nth tensor that the replay makes,
    ``("given", n)`` for the nth tensor or object among the arguments, or ``("constant", value)``.
    """

    def __init__(self, function: Callable[..., Any], arguments: Arguments) -> None:
        self._function = function
        self._roots = {"the function": function, "its arguments": arguments.identities}
        self._before: Snapshot | None = Snapshot(self._roots)
        objects = self._before.objects.values()
        self.guards = Guards(function, objects)
        tensors = [each for each in objects if isinstance(each, Tensor)]
        self._leaves = [x for x in tensors if x.requires_grad and x.is_leaf]
        if not torch.is_grad_enabled():
            self._leaves = [leaf for leaf in self._leaves if leaf.grad is not None]
        self._lacks_gradient = [grad is None for grad in _gradients(self._leaves)]
        self.objection = ""

    def is_for_this_state(self) -> bool:
        """Calls in other states may take turns with it, and have recordings of their own."""
        lacks_gradient = [leaf.grad is None for leaf in self._leaves]
        return lacks_gradient == self._lacks_gradient and self.guards.has_same_flags()

    def trace(self, arguments: Arguments) -> Any:
        before, self._before = self._before, None
        assert before
        gradients = _present(_gradients(self._leaves))
        if not all(map(is_on_device, gradients)):
            self._object("a gradient is not a plain tensor on the lazy device")
        versions = {id(grad): grad._version for grad in gradients}
        given = arguments.tensors + list(filter(is_on_device, gradients))
        held = [x for x in before.objects.values() if isinstance(x, Tensor) and is_on_device(x)]
        recorder = _C.Recorder(given)
        steps = optimizers.this_thread.substitute = Steps(recorder)
        try:
            result = self._function(*arguments.args, **arguments.kwargs)
            recorder.finish(self._find_sources(result, given + arguments.objects, versions), held)
        finally:
            recorder.stop()
            steps.end_step()
            optimizers.this_thread.substitute = None

        self._object(recorder.objection() or steps.objection)
        self._look_for_changes(before, arguments)
        if not self.objection and recorder.leaves_tensors():
            gc.collect()
            self._object("it keeps a tensor that it does not return" * recorder.leaves_tensors())
        self.only_reads_parts = not any(
            map(recorder.writes_or_returns, arguments.parts_of_others())
        )
        self.signature = recorder.signature(), repr(self._sources), self._structure
        self._recording, self._graphs = recorder.recording(), recorder.graph_count()
        self._steps = steps.taken
        return result

    def replay(self, arguments: Arguments, may_run: bool = True) -> Any:
        """Without `may_run` it only checks, and gives None if it could have run."""
        if not all(step.is_current() for step in self._steps):
            return DECLINED
        given = arguments.tensors + _present(_gradients(self._leaves))
        if not may_run:
            return None if self._recording.accepts(given) else DECLINED
        replay = self._recording.begin(given, [step.numbers() for step in self._steps])
        if not replay:
            return DECLINED
        for graph in range(self._graphs):
            try:
                replay.run_next_graph()
            except (RuntimeError, IndexError):
                # Tracing finds the line that failed, and keeps what came before it.
                if graph == 0:
                    return DECLINED
                raise
            for step in self._steps:
                if step.graph == graph:
                    step.count()
        choices = {"made": replay.finish(), "given": given + arguments.objects}
        values = [
            what if kind == "constant" else choices[kind][what] for kind, what in self._sources
        ]
        count = len(values) - len(self._leaves)
        for leaf, grad in zip(self._leaves, values[count:], strict=True):
            leaf.grad = grad
        return tree_unflatten(values[:count], self._structure)

    def _object(self, reason: str) -> None:
        self.objection = self.objection or reason

    def _find_sources(
        self, result: Any, given: list[Any], versions: dict[int, int]
    ) -> list[Tensor]:
        """Gives the tensors that a replay must make. `versions` are the earlier gradients'."""
        places = {id(each): i for i, each in enumerate(given) if not isinstance(each, tuple)}
        values, self._structure = tree_flatten(result, is_leaf=lambda each: id(each) in places)
        gradients = _gradients(self._leaves)
        ran_backward = any(grad._version != versions.get(id(grad)) for grad in _present(gradients))
        made: dict[int, tuple[int, Tensor]] = {}
        self._sources: list[tuple[str, Any]] = []
        for value in values + gradients:
            if id(value) in places:
                self._sources.append(("given", places[id(value)]))
            elif isinstance(value, Tensor) and is_on_device(value):
                self._sources.append(("made", made.setdefault(id(value), (len(made), value))[0]))
                if value.requires_grad and not ran_backward:
                    self._object("a result requires a gradient; call it under torch.no_grad()")
            elif isinstance(value, (*PLAIN, torch.Size, torch.device)):
                self._sources.append(("constant", value))
            else:
                where = " that is not on the lazy device" * isinstance(value, Tensor)
                self._object(f"it returns a new {type(value).__name__}{where}")
        return [tensor for _, tensor in made.values()]

    def _look_for_changes(self, before: Snapshot, arguments: Arguments) -> None:
        if self.objection:
            return
        if not arguments.are_unchanged():
            self._object("it changes an argument other than by writing to a tensor")
        elif changed := before.differences(Snapshot(self._roots)):
            self._object(f"it changes {changed[0]}")
        elif not self.guards.hold():
            self._object("it changes a tensor on the host")
