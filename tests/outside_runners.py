"""Runs a module on another project's tool. `make interop` installs those beside Python."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy
import torch

TOOLS = Path(sys.executable).parent
# Otherwise IREE loses the offset of a tensor of a dynamic size that goes round in a loop.
LOOPS_AS_BRANCHES = "--iree-preprocessing-pass-pipeline=builtin.module(convert-scf-to-cf)"


def compile_for_iree(text, target, *flags):
    import iree.compiler
    import iree.runtime

    code = iree.compiler.compile_str(
        text,
        target_backends=["llvm-cpu"],
        input_type="none" if target == "linalg" else target,
        extra_args=["--iree-llvmcpu-target-cpu=host", LOOPS_AS_BRANCHES, *flags],
    )
    function = iree.runtime.load_vm_flatbuffer(code, driver="local-task")["main"]

    def run(arrays):
        results = function(*arrays)
        return [x.to_host() for x in (results if isinstance(results, tuple | list) else [results])]

    return run


def on_iree(module, target, arrays):
    return compile_for_iree(str(module), target, "--iree-opt-const-eval=false")(arrays)


def on_xla(module, target, arrays):
    import jax
    import jax.extend

    jax.config.update("jax_enable_x64", True)
    client = jax.extend.backend.get_backend("cpu")
    options = jax.extend.backend.get_compile_options(1, 1)  # without them a maximum drops NaNs
    program = client.compile_and_load(str(module), client.local_devices(), options)
    return program.execute([jax.device_put(x) for x in arrays])


def on_arms_model(module, target, arrays):
    """It also fails where an op breaks a REQUIRE of the specification."""
    inputs, outputs = range(len(arrays)), range(len(module._caller.signature.results))
    files = {
        "tosa_file": "model.tosa",
        "ifm_name": [f"TosaInput_{i}" for i in inputs],
        "ifm_file": [f"input{i}.npy" for i in inputs],
        "ofm_name": [f"TosaOutput_{i}" for i in outputs],
        "ofm_file": [f"output{i}.npy" for i in outputs],
    }
    serialize = "--tosa-serialize=tosa-flatbuffer-filename=model.tosa"
    # Its own float32 power is exp(y * log(x)), whose rounding would pass for a fault of the module.
    is_precise = "tosa.pow" in str(module)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.mlir").write_text(str(module))
        Path(folder, "files.json").write_text(json.dumps(files))
        for name, array in zip(files["ifm_file"], arrays, strict=True):
            numpy.save(Path(folder, name), array)
        for tool, *words in (
            ("tosa-opt", "model.mlir", serialize, "-o", "unused.mlir"),
            ("tosa_reference_model", "--test_desc=files.json", f"--precise_mode={is_precise:d}"),
        ):
            done = subprocess.run(
                [TOOLS / tool, *words], cwd=folder, capture_output=True, text=True
            )
            if done.returncode:
                said = " ".join((done.stderr + done.stdout).split())
                raise RuntimeError(f"{tool} ended with {done.returncode}: {said[:600]}")
        results = [numpy.load(Path(folder, name)) for name in files["ofm_file"]]
    return [x.astype("float32") if x.dtype == "float64" else x for x in results]


# Each with the targets that it takes.
RUNNERS = {
    "iree": (on_iree, ["linalg", "stablehlo", "tosa"]),
    "xla": (on_xla, ["stablehlo"]),
    "arm": (on_arms_model, ["tosa"]),
}


def running_on(runner, module, target):
    """Has the module's calls run its function on that tool."""
    signature = module._caller.signature

    def function(arguments):
        arrays = [x.contiguous().numpy() for x in arguments[: len(signature.arguments)]]
        results = RUNNERS[runner][0](module, target, arrays)
        return [
            torch.from_numpy(numpy.array(x)).reshape(
                port.shape if -1 not in port.shape else x.shape
            )
            for x, port in zip(results, signature.results, strict=True)
        ]

    module._caller._function = function
    return module
