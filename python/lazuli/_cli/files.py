"""``lazuli run``: a saved module on tensors in files."""

import io
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy
import safetensors.torch
import torch
from torch import Tensor

from lazuli import _C
from lazuli._modules import storage, weights_file
from lazuli._modules.matching import Matcher
from lazuli._modules.module import load_with_files
from lazuli._modules.weights_file import SUFFIX
from lazuli._replacing import check_writable, real, write_file


def _read(path: Path) -> Tensor | dict[str, Tensor]:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder")
    if path.suffix.lower() == SUFFIX:
        return {name: tensor.clone() for name, tensor in weights_file.read(path).items()}
    content = io.BytesIO(path.read_bytes())  # NumPy cannot read from a pipe
    try:
        array = numpy.lib.format.read_array(content)
        return torch.from_numpy(array.astype(array.dtype.newbyteorder("=")))
    except Exception as error:  # a damaged header raises whatever Python's parser does
        raise ValueError(f"cannot read {path} as .npy or .safetensors: {error}") from None


def _inputs(paths: Sequence[Path], matcher: Matcher) -> list[Tensor]:
    """Named tensors go to the inputs of their names, and the rest to the others in order."""
    contents = map(_read, paths)
    matcher.give_in_order(
        [each for each in contents if not (isinstance(each, dict) and matcher.give_if_known(each))]
    )
    return matcher.values()


def _check_npy(output: Path, results: list[_C.Port], unkept: list[str]) -> None:
    if unkept:
        raise ValueError(
            f"{output} cannot hold what the module updates ({_some(unkept)}); "
            "write a .safetensors file, or keep updated weights with --save"
        )
    if len(results) != 1:
        raise ValueError(f"the module has {len(results)} results; write a .safetensors file")
    if (dtype := results[0].dtype) not in numpy.sctypeDict:
        raise ValueError(f"a .npy file cannot hold {dtype}; write a .safetensors file")


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + f" and {len(names) - 3} more" * (len(names) > 3)


def _write(output: Path, tensors: dict[str, Tensor]) -> None:
    if output.suffix.lower() == SUFFIX:
        # safetensors refuses tensors that share memory.
        own = {name: x.clone(memory_format=torch.contiguous_format) for name, x in tensors.items()}
        return write_file(output, safetensors.torch.save(own))
    content = io.BytesIO()
    numpy.save(content, tensors["result0"].contiguous().numpy())
    write_file(output, content.getvalue())


def run(path: Path, files: Sequence[Path], output: Path | None, save: Path | None) -> None:
    if output and output.suffix.lower() not in (".npy", SUFFIX):
        raise ValueError(f"{output}: the output is a .npy or a .safetensors file")
    module, sources = load_with_files(path)
    if output:
        check_writable(output, [*sources, *files])
    if save:
        storage.check_destination(save, [*sources, *files])
        if output and real(save) == real(output):
            raise ValueError(f"{save} cannot hold both the results and the module")

    signature, matcher = module._caller.signature, module._matcher()
    arguments = signature.arguments
    numbers = [n for n, port in enumerate(arguments) if not port.is_weight and not port.is_key]
    updated = [port.updates for port in signature.results if port.updates >= 0]
    weights = [arguments[n].name for n in updated if arguments[n].is_weight]
    changed = {matcher.names[i]: i for i, n in enumerate(numbers) if n in updated}
    results = [port for port in signature.results if port.updates < 0]
    names = [f"result{number}" for number in range(len(results))]
    unkept = [*changed] if save else [*weights, *changed]
    if output and output.suffix.lower() == ".npy":
        _check_npy(output, results, unkept)
    elif output and len({*names, *weights, *changed}) < len(names) + len(updated):
        raise ValueError(f"{output} cannot hold two results or updates that have the same name")

    inputs = _inputs(files, matcher)
    found = module(*inputs)
    tensors = dict(zip(names, found if isinstance(found, tuple) else [found], strict=True))
    if output:
        updates = {name: module.weights[name] for name in weights}
        _write(output, tensors | updates | {name: inputs[i] for name, i in changed.items()})
    if save:
        module.save(save)
    if not output:
        for name, x in tensors.items():
            print(f"{name}: {str(x.dtype).removeprefix('torch.')} {list(x.shape)}\n{x}")
        if unkept:
            advice = "-o FILE.safetensors keeps them, and --save the module with its new weights"
            print(
                f"lazuli run: the updates of {_some(unkept)} were not kept; {advice}",
                file=sys.stderr,
            )
