"""The lasting patches that the lazy device needs. None affects other devices."""

import contextlib
import functools
import importlib
import inspect
import os
import sys
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from types import CodeType
from typing import Any

import torch
from torch import Tensor, UntypedStorage
from torch.multiprocessing.reductions import reduce_storage
from torch.nn.modules.module import (
    register_module_buffer_registration_hook,
    register_module_parameter_registration_hook,
)
from torch.utils._python_dispatch import is_traceable_wrapper_subclass
from torch.utils._pytree import tree_leaves, tree_map_only

from lazuli import _C, _backends, _detection
from lazuli._compat.importing import when_imported
from lazuli._compat.patching import intercepted
from lazuli._lazy import branches, optimizers
from lazuli._lazy.optimizers import is_lazy_tensor
from lazuli._observe import reporting


def _hide_from_dynamo(function: Callable[..., Any]) -> None:
    """After a graph break, Dynamo would compile it as if it were the user's."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.DEFAULT)
    for code in function.__code__, *function.__code__.co_consts:
        if isinstance(code, CodeType):
            frames.set_code_exec_strategy(code, skip)


def wrap(owner: object, name: str, wrapper: Callable[..., Any], static: bool = False) -> None:
    """`wrapper` takes the original function, and then its arguments."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    _hide_from_dynamo(patched)
    _hide_from_dynamo(wrapper)
    setattr(owner, name, staticmethod(patched) if static else patched)


def _is_lazy(device: object) -> bool:
    return str(device).partition(":")[0] == "lazy"


def _prefer_foreach() -> None:
    """Optimizers and gradient clipping then trace in a few calls instead of thousands."""
    for name in "torch.utils._foreach_utils", "torch.optim.optimizer":
        module = importlib.import_module(name)
        wrap(module, "_get_foreach_kernels_supported_devices", lambda old: [*old(), "lazy"])


def _on_storages(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def storage(tensor: Tensor) -> Tensor:
        return torch._to_functional_tensor(torch.ops.lazuli._ltc_tensor(tensor))

    return lambda tensors: function(tree_map_only(Tensor, storage, tensors))


def _adapt_ltc_functions() -> None:
    """These expect LTC's own tensors, which here are the storages, and would crash on ours."""
    ltc = torch._C._lazy
    for name in ("tensor_id", "tensors_text", "tensors_dot", "tensors_backend", "graph_hash"):
        setattr(ltc, f"_get_{name}", _on_storages(getattr(ltc, f"_get_{name}")))
    ltc._sync_multi = lambda *args, **kwargs: ltc._mark_step("", [], wait=True)
    ltc._wait_device_ops = lambda devices: _backends.synchronize()

    def reset(original: Callable[[], None]) -> None:
        original()
        reporting.reset()

    wrap(ltc, "_reset_metrics", reset)


def _share_the_cpus_autocast() -> None:
    """Autocast does not know "lazy", which becomes another name for "cpu"."""
    for function in (
        torch.is_autocast_enabled,
        torch.get_autocast_dtype,
        torch.set_autocast_dtype,
        torch._C._is_autocast_available,
    ):
        _C.share_cpu_autocast(function, switches=False)
    _C.share_cpu_autocast(torch.set_autocast_enabled, switches=True)


def _make_generators() -> None:
    """``torch.Generator`` has no way for the lazy device to supply its own."""

    def make(device: object = None, *_: object, **__: object) -> object:
        return torch.ops.lazuli._generator(torch.device(str(device))) if _is_lazy(device) else None

    _hide_from_dynamo(make)
    _C.intercept_new(torch.Generator, make)


def _to_device(storage: Any, location: object = "lazy") -> UntypedStorage:
    return (
        torch.empty(0, dtype=torch.uint8, device="cpu")
        .set_(storage)
        .to(str(location))
        .untyped_storage()
    )


def _save_as_cpu_data() -> None:
    """A checkpoint then loads without Lazuli, and ``map_location="lazy"`` brings it back."""
    torch.serialization.register_package(
        97,  # a priority that no other device has
        lambda storage: "cpu" if _is_lazy(storage.device) else None,
        lambda storage, location: _to_device(storage, location) if _is_lazy(location) else None,
    )

    def write_file(original: Callable[..., Any], storage: UntypedStorage, *args: Any) -> Any:
        return original(storage.cpu() if _is_lazy(storage.device) else storage, *args)

    def read_file(original: Callable[..., Any], storage: UntypedStorage, *args: Any) -> Any:
        if _is_lazy(storage.device):
            return storage.copy_(original(UntypedStorage(storage.nbytes()), *args))
        return original(storage, *args)

    wrap(UntypedStorage, "_write_file", write_file)
    wrap(UntypedStorage, "_set_from_file", read_file)


def _save_wrappers_as_cpu_data() -> None:
    """A subclass that holds other tensors, as a quantized weight does, is saved with a device."""

    def reduce(original: Callable[..., Any], tensor: Tensor, protocol: int) -> Any:
        rebuild, arguments = original(tensor, protocol)
        if rebuild is torch._utils._rebuild_wrapper_subclass:
            arguments = tuple(
                torch.device("cpu") if isinstance(each, torch.device) and _is_lazy(each) else each
                for each in arguments
            )
        return rebuild, arguments

    def with_ordinal(original: Callable[[Any], Any], device: Any) -> Any:
        place = original(device)
        return torch.empty(0, device=place).device if _is_lazy(place) else place

    wrap(Tensor, "_reduce_ex_internal", reduce)
    wrap(torch._utils, "_get_restore_location", with_ordinal)


class _Discard:
    def write(self, data: Any) -> int:
        return len(data)

    def flush(self) -> None:
        pass


def _fail_before_saving() -> None:
    """``torch.save`` empties its file before it reads a tensor, which may raise an op's error."""

    def check(original: Callable[[Any], None], file: Any) -> None:
        original(file)
        with torch._C.DisableTorchFunction():
            may_raise = (
                isinstance(file, str | os.PathLike) and torch.ops.lazuli._may_raise_on_read()
            )
        # Unlike `save` itself, this is reached however the user imported that.
        if may_raise and (caller := sys._getframe(2)).f_code is torch.serialization.save.__code__:
            given = caller.f_locals
            torch.save(given["obj"], _Discard(), given["pickle_module"], given["pickle_protocol"])  # type: ignore[arg-type]

    wrap(torch.serialization, "_check_save_filelike", check)


def _take_back_assignments() -> None:
    """After a failed step, a buffer or parameter that was assigned holds what the old one did."""

    def note(module: torch.nn.Module, name: str, later: Tensor | None) -> None:
        if torch.compiler.is_dynamo_compiling():
            return
        earlier = module._buffers.get(name, module._parameters.get(name))
        with torch._C.DisableTorchFunction():
            if all(isinstance(x, Tensor) and _is_lazy(x.device) for x in (earlier, later)):
                torch.ops.lazuli._note_replacement(earlier, later)

    _hide_from_dynamo(note)
    register_module_buffer_registration_hook(note)
    register_module_parameter_registration_hook(note)


def _send_between_processes() -> None:
    """Lazy data, such as a batch from a DataLoader's worker, goes as a copy on the CPU."""

    def reduce(storage: UntypedStorage) -> Any:
        if _is_lazy(storage.device):
            return _to_device, (storage.cpu(),)
        return reduce_storage(storage)

    def new_shared(original: Callable[..., Any], size: int, *, device: object = "cpu") -> Any:
        if _is_lazy(device):
            return torch.empty(size, dtype=torch.uint8, device="lazy").untyped_storage()
        return original(size, device=device)

    ForkingPickler.register(UntypedStorage, reduce)
    wrap(UntypedStorage, "_new_shared", new_shared, static=True)


def _deepcopy_views_together() -> None:
    """PyTorch would clone each lazy tensor alone, and so part those that share a storage."""

    def deepcopy(original: Callable[..., Tensor], tensor: Tensor, memo: dict[Any, Any]) -> Tensor:
        is_new = id(tensor) not in memo
        twin = original(tensor, memo)
        with torch._C.DisableTorchFunction():  # a subclass must see no further call
            is_lazy = _is_lazy(tensor.device)
        # A wrapper, such as a quantized weight, has its data in attributes, copied already.
        if is_new and is_lazy and not is_traceable_wrapper_subclass(tensor):
            with torch.no_grad():
                storage = tensor.untyped_storage()
                whole = tensor.new_empty(0).set_(storage).clone().untyped_storage()
                _, shared = memo.setdefault(("lazy", id(storage)), (storage, whole))
                twin.set_(shared, tensor.storage_offset(), tensor.shape, tensor.stride())
            torch._C._set_conj(twin, tensor.is_conj())
            torch._C._set_neg(twin, tensor.is_neg())
        return twin

    wrap(Tensor, "__deepcopy__", deepcopy)


def _take_the_cpus_precision() -> None:
    """PyTorch would give a device that it does not know a less precise `linear_cross_entropy`."""

    def on_cpu(value: object) -> object:
        is_lazy = isinstance(value, torch.device) and value.type == "lazy"
        return torch.device("cpu") if is_lazy else value

    def adjust(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return original(*map(on_cpu, args), **{key: on_cpu(x) for key, x in kwargs.items()})

    _hide_from_dynamo(on_cpu)
    if options := getattr(torch.nn, "LinearCrossEntropyOptions", None):  # since 2.13
        wrap(options, "_adjust", adjust)


def _batch_sends_on_the_host() -> None:
    """``batch_isend_irecv`` asks the group for its backend, which for lazy tensors is the CPU's."""

    def backend(original: Callable[..., Any], group: Any, device: torch.device) -> Any:
        return original(group, torch.device("cpu") if _is_lazy(device) else device)

    if torch.distributed.is_available():
        wrap(torch.distributed.ProcessGroup, "_get_backend", backend)


def _branch_on_the_host() -> None:
    """``torch.cond`` gives its operands to Dynamo, which refuses lazy ones."""
    from torch._higher_order_ops import utils

    def call(original: Callable[..., Any], function: Any, args: Any, kwargs: Any = None) -> Any:
        is_cond = function.__name__ == "_cond_op_wrapper"
        if is_cond and (branches.is_rehearsing() or any(map(is_lazy_tensor, tree_leaves(args)))):
            return branches.cond(*args)
        return original(function, args, kwargs)

    if hasattr(utils, "_hop_compile_and_call"):
        wrap(utils, "_hop_compile_and_call", call)


def _make_sparse_updates() -> None:
    """``SparseAdam`` calls a gradient's ``new``, which does not know the lazy device."""
    from torch.optim import _functional

    def new(original: Callable[..., Any], model: Tensor, *args: Any, **kwargs: Any) -> Any:
        if model.is_sparse and _is_lazy(model.device):
            return torch.sparse_coo_tensor(*args, check_invariants=False)
        return original(model, *args, **kwargs)

    def update(original: Callable[..., None], params: Any, *args: Any, **kwargs: Any) -> None:
        is_lazy = any(map(is_lazy_tensor, params))
        with intercepted(Tensor, "new", new) if is_lazy else contextlib.nullcontext():
            original(params, *args, **kwargs)

    wrap(_functional, "sparse_adam", update)


def _unfuse_before_scaling() -> None:
    """The loss scaler would leave the unscaling to a fused update, which is not made here."""

    def step(
        original: Callable[..., Any], scaler: Any, optimizer: Any, *args: Any, **kwargs: Any
    ) -> Any:
        optimizers.unfuse(optimizer)
        return original(scaler, optimizer, *args, **kwargs)

    wrap(torch.amp.GradScaler, "step", step)


def _keep_pipelines_on_the_device() -> None:
    """Given no device, a pipeline of transformers would move its model to the CPU."""

    def begin(original: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        given = inspect.signature(original).bind(*args, **kwargs)
        model = given.arguments.get("model")
        is_placed = given.arguments.get("device") is not None or hasattr(model, "hf_device_map")
        if not is_placed and _is_lazy(getattr(model, "device", None)):
            given.arguments["device"] = given.arguments["model"].device
        original(*given.args, **given.kwargs)

    when_imported(
        "transformers.pipelines.base", lambda base: wrap(base.Pipeline, "__init__", begin)
    )


def _treat_boxes_together() -> None:
    """torchvision would end a graph several times for each class, and for each mask."""

    def restate(module: Any, name: str, restated: Callable[..., Any], beyond: int = 0) -> None:
        def choose(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            is_ours = args and is_lazy_tensor(args[0]) and args[0].numel() > beyond
            return (restated if is_ours else original)(*args, **kwargs)

        scriptable = getattr(module, name)
        wrap(module, name, choose)
        getattr(module, name).__prepare_scriptable__ = lambda: scriptable

    def restate_suppression(boxes: Any) -> None:
        restate(boxes, "_batched_nms_vanilla", _detection.nms_by_class)
        # It would round far more often than on the CPU, since it takes any other device for a GPU.
        beyond = _detection.MOST_WITH_OFFSETS
        restate(boxes, "_batched_nms_coordinate_trick", _detection.nms_by_class, beyond)

    when_imported("torchvision.ops.boxes", restate_suppression)
    when_imported(
        "torchvision.models.detection.transform",
        lambda module: restate(module, "paste_masks_in_image", _detection.paste_masks_in_image),
    )


PATCHES = [
    _take_the_cpus_precision,
    _prefer_foreach,
    _adapt_ltc_functions,
    _share_the_cpus_autocast,
    _make_generators,
    _save_as_cpu_data,
    _save_wrappers_as_cpu_data,
    _fail_before_saving,
    _take_back_assignments,
    _send_between_processes,
    _deepcopy_views_together,
    _batch_sends_on_the_host,
    _branch_on_the_host,
    _make_sparse_updates,
    _unfuse_before_scaling,
    _keep_pipelines_on_the_device,
    _treat_boxes_together,
]


def install() -> None:
    _hide_from_dynamo(_is_lazy)
    _hide_from_dynamo(is_lazy_tensor)
    for patch in PATCHES:
        patch()
