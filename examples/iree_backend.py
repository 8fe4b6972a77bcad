"""A backend in Python, on IREE: pip install iree-base-compiler iree-base-runtime"""

from collections.abc import Callable

import lazuli
import torch

# isort: split
# After PyTorch, which may need a newer C++ library than the one that IREE would load.
import iree.compiler
import iree.runtime

FLAGS = [
    "--iree-llvmcpu-target-cpu=host",
    "--iree-opt-const-eval=false",
    "--iree-input-demote-f64-to-f32=false",
]


def compile_with_iree(module: lazuli.Module) -> Callable[..., list[torch.Tensor]]:
    code = iree.compiler.compile_str(
        str(module), target_backends=["llvm-cpu"], input_type="stablehlo", extra_args=FLAGS
    )
    function = iree.runtime.load_vm_flatbuffer(code, driver="local-task")["main"]

    def run(*tensors: torch.Tensor) -> list[torch.Tensor]:
        results = function(*(tensor.numpy() for tensor in tensors))
        several = results if isinstance(results, tuple | list) else [results]
        return [torch.tensor(result.to_host()) for result in several]

    return run


lazuli.register_backend("iree", "stablehlo", compile_with_iree)

if __name__ == "__main__":
    import sys

    import transformers

    name = sys.argv[1] if len(sys.argv) > 1 else "google-bert/bert-base-uncased"
    lazuli.set_backend("iree")
    fill = transformers.pipeline("fill-mask", name, device="lazy")
    print(fill("The capital of France is [MASK].")[0]["sequence"])
