"""``lazuli run``: a saved module on tensors in files."""

from collections.abc import Sequence
from pathlib import Path

import numpy
import safetensors.torch
import torch
from torch import Tensor

import lazuli


def _read(paths: Sequence[Path], names: list[str]) -> list[Tensor]:
    """Named tensors go to the inputs of their names, and the rest to the others in order."""
    named: dict[str, Tensor] = {}
    unnamed: list[Tensor] = []
    for path in paths:
        try:
            if path.suffix.lower() != ".safetensors":
                with path.open("rb") as file:
                    array = numpy.lib.format.read_array(file)
                unnamed.append(torch.from_numpy(array.astype(array.dtype.newbyteorder("="))))
                continue
            tensors = safetensors.torch.load_file(path)
        except (ValueError, TypeError, safetensors.SafetensorError) as error:
            raise ValueError(f"cannot read {path} as .npy or .safetensors: {error}") from None
        if len(tensors) == 1 and not tensors.keys() & set(names):
            unnamed += tensors.values()
        elif repeated := tensors.keys() & named.keys():
            raise ValueError(f"{path} gives {', '.join(sorted(repeated))} a second time")
        else:
            named |= tensors
    if named.keys() - set(names) or len(named) + len(unnamed) != len(names):
        found = [*named, *["an unnamed tensor"] * len(unnamed)]
        raise ValueError(f"the module takes ({', '.join(names)}), but got ({', '.join(found)})")
    return [named[name] if name in named else unnamed.pop(0) for name in names]


def run(path: Path, inputs: Sequence[Path], output: Path | None) -> None:
    if output and output.suffix not in (".npy", ".safetensors"):
        raise ValueError(f"{output}: the output is a .npy or a .safetensors file")
    module = lazuli.load(path)
    if output and module.weights and output.resolve() == path.with_suffix(".safetensors").resolve():
        raise ValueError(f"{output} holds the module's weights")
    names = [port.name or f"arg{number}" for number, port in enumerate(module._caller.inputs)]
    found = module(*_read(inputs, names))
    results = {
        f"result{number}": x.contiguous()
        for number, x in enumerate(found if isinstance(found, tuple) else [found])
    }
    if output is None:
        for name, result in results.items():
            print(
                f"{name}: {str(result.dtype).removeprefix('torch.')} {list(result.shape)}\n{result}"
            )
    elif output.suffix == ".safetensors":
        safetensors.torch.save_file(results, output)
    elif len(results) == 1:
        numpy.save(output, results["result0"].numpy())
    else:
        raise ValueError(
            f"the module has {len(results)} results; write them to a .safetensors file"
        )
