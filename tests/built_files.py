"""Builds a module into a file, and calls that as the module is called."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import lazuli
import numpy
import safetensors.torch
import torch
from lazuli._modules.calling import as_pairs
from torch.utils._pytree import tree_leaves

LAZULI_RUN = Path(sys.prefix, "bin", "lazuli-run")
#: `make test-arm` sets it to the command that emulates a lazuli-run for aarch64.
EMULATED = os.environ.get("LAZULI_RUN_AARCH64", "").split()
CPU = "aarch64" if EMULATED else "x86-64"


def lazuli_run(*words, command=None, **options):
    """With an empty environment, unless one is given."""
    words = [*(command or EMULATED or [LAZULI_RUN]), *words]
    return subprocess.run(words, capture_output=True, text=True, **{"env": {}} | options)


class Built:
    """It runs in this process, or through `lazuli-run` if it is emulated or asked to."""

    def __init__(self, module, *, by_command=False, threads=None):
        self.folder, self.module = tempfile.TemporaryDirectory(), module
        self.path, self.threads = Path(self.folder.name, "model.lazuli"), threads
        lazuli.build(module, self.path, CPU)
        self.model, self._state = None, []
        if not (by_command or EMULATED):
            import lazuli_runtime  # a wheel of its own, which the op tests do without

            self.model = lazuli_runtime.load(self.path, threads)

    def _through_command(self, tensors):
        names = [spec.name for spec in self.module.signature.inputs]
        given, output, state = (self.path.with_name(f"{n}.safetensors") for n in "xys")
        own = [x.clone(memory_format=torch.contiguous_format) for x in tensors]
        safetensors.torch.save_file(dict(zip(names, own, strict=True)), given)
        threads = ["--threads", str(self.threads)] if self.threads else []
        done = lazuli_run(self.path, given, *self._state, "-o", output, *threads)
        assert done.returncode in (0, 1), done
        if done.returncode:
            raise (IndexError if "out of" in done.stderr else RuntimeError)(done.stderr)
        found = {name: x.clone() for name, x in safetensors.torch.load_file(output).items()}
        results = [found.pop(spec.name) for spec in self.module.signature.results]
        for name, x in zip(names, tensors, strict=True):
            if name in found:
                x.copy_(found.pop(name))
        safetensors.torch.save_file(found, state)
        self._state = [state]
        return results

    def _in_process(self, tensors):
        if any(x.dtype == torch.bfloat16 for x in tensors):
            return self._through_command(tensors)
        arrays = [numpy.array(x.numpy(), order="C") for x in tensors]
        found = self.model(*arrays)
        for spec, x, array in zip(self.model.signature.inputs, tensors, arrays, strict=True):
            if spec.is_updated:
                x.copy_(torch.from_numpy(array))
        pairs = zip(tree_leaves(found), self.module.signature.results, strict=True)
        return [torch.from_numpy(array).to(spec.dtype.to_real()) for array, spec in pairs]

    def __call__(self, *args, **kwargs):
        given = zip(tree_leaves((args, kwargs)), self.module.signature.inputs, strict=True)
        tensors = [
            x.detach() if torch.is_tensor(x) else torch.tensor(x, dtype=spec.dtype)
            for x, spec in given
        ]
        found = (self._in_process if self.model else self._through_command)(
            list(map(as_pairs, tensors))
        )
        pairs = zip(found, self.module.signature.results, strict=True)
        results = [torch.view_as_complex(y) if spec.dtype.is_complex else y for y, spec in pairs]
        return results[0] if len(results) == 1 else tuple(results)


def export_to(target, *args, **options):
    """`lazuli.export`, with "file" as one more target."""
    if target != "file":
        return lazuli.export(*args, target=target, **options)
    return Built(lazuli.export(*args, **options))
