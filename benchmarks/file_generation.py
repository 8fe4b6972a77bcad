"""Times generation from a .lazuli file in C++, beside llama.cpp on the same weights.

It needs gguf and llama-cpp-python. The models have random weights. Engines take turns, and the
median counts.
"""

import argparse
import re
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import lazuli
import llama_cpp
import torch
from lazuli._bench import llama_peer, quantizing
from lazuli._bench.generation import NEW_TOKENS
from lazuli._bench.suite import GENERATORS

EXAMPLES = Path(__file__).parents[1] / "examples" / "runtime"
FORMATS = "float32", "bfloat16", "int8", "int4"
CONTEXT = 512
QUIET = llama_cpp.llama_log_callback(lambda *_: None)


def compiled_example(folder: Path) -> Path:
    prefix = f"-DCMAKE_PREFIX_PATH={sys.base_prefix};{sys.prefix}"
    for words in (
        ["-S", EXAMPLES, "-B", folder, "-DCMAKE_BUILD_TYPE=Release", prefix],
        ["--build", folder, "--target", "generate"],
    ):
        subprocess.run(["cmake", *words], check=True, stdout=subprocess.DEVNULL)
    return folder / "generate"


def measure(name: str, form: str, program: Path, rounds: int) -> str:
    torch.manual_seed(0)
    case = GENERATORS[f"llama_{name}" + "_bf16" * (form == "bfloat16")](False)
    if form.startswith("int"):
        quantizing.quantized(case.model.eval(), form, case.args, case.kwargs)
    (prompt,), file = case.args, program.with_name("model.lazuli")
    bundled = runpy.run_path(str(EXAMPLES / "build_language_model.py"))["bundled"]
    lazuli.build(bundled(case.model, CONTEXT, prompt.shape[1] // 2), file)
    peers = [make(case) for make in llama_peer.ENGINES.values()]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    ours = []
    with subprocess.Popen([program, file, str(NEW_TOKENS)], text=True, **pipes) as process:
        for _ in range(1 + rounds):
            time.sleep(0.3)  # the last engine's threads stop spinning
            print(*prompt[0].tolist(), file=process.stdin, flush=True)
            assert process.stdout.readline(), process.stderr.read()
            ours.append([*map(float, re.findall(r"[\d.]+", process.stderr.readline()))])
            for peer in peers:
                time.sleep(0.3)
                peer(case.args, {})
    cells = []
    for part in 0, 1:
        rate, *others = (
            statistics.median(each[part] for each in rates[1:])
            for rates in (ours, *(peer.rates for peer in peers))
        )
        cells.append(f"{rate:.0f} | {max(others):.0f} | {rate / max(others):.2f}")
    return f"| {name} | {form} | {file.stat().st_size / 1e6:.0f} | {' | '.join(cells)} |"


def main() -> None:
    everything = [f"{name}:{form}" for name in ("135m", "500m") for form in FORMATS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=everything, help="such as 135m:int4")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    llama_cpp.llama_log_set(QUIET, None)
    print("| Model | Format | MB | Prompt | llama.cpp | Ratio | Tokens | llama.cpp | Ratio |")
    print("| --- " * 9 + "|")
    with tempfile.TemporaryDirectory() as folder:
        program = compiled_example(Path(folder))
        for case in options.cases:
            print(measure(*case.split(":"), program, options.rounds), flush=True)


if __name__ == "__main__":
    main()
