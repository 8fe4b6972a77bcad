"""The runtime's libraries as they are installed, and the examples that use them."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import lazuli
import pytest
import torch
import transformers
from built_files import LAZULI_RUN
from hub import reachable
from quantized_models import Block

ROOT = Path(__file__).parents[2]
EXAMPLES, LIBRARIES = ROOT / "examples/runtime", Path(sys.prefix, "lib")
SHARED = LIBRARIES / "liblazuli_runtime.so"


def output_of(*words, **options):
    done = subprocess.run(words, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    strict = "-DCMAKE_C_FLAGS=-std=c99 -Wall -Wextra -pedantic -Werror"
    output_of("cmake", "-S", EXAMPLES, "-B", folder, f"-DCMAKE_PREFIX_PATH={sys.prefix}", strict)
    output_of("cmake", "--build", folder)
    return folder


def test_the_libraries_are_small_and_need_only_the_c_library():
    assert SHARED.stat().st_size < 3e6
    for file in SHARED, LAZULI_RUN:
        needed = re.findall(r"NEEDED.*\[(?:lib)?(\w+)", output_of("readelf", "--dynamic", file))
        assert set(needed) <= {"c", "m", "pthread", "ld"}
    declared = set(re.findall(r"(lazuli_\w+)\(", (ROOT / "include/lazuli/runtime.h").read_text()))
    for options in ["--dynamic", SHARED], [LIBRARIES / "liblazuli_runtime.a"]:
        shown = output_of("nm", "--defined-only", "--extern-only", "--just-symbols", *options)
        assert set(shown.split()) == declared


def test_threads_share_a_model_and_misuse_is_an_error(layer_file):
    done = subprocess.run([ROOT / "build/threaded_sessions", layer_file], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


@torch.no_grad()
def test_classifying_in_c(programs, tmp_path):
    model, image = Block().eval(), torch.randn(1, 3, 224, 224)
    lazuli.build(lazuli.export(model, (image,)), tmp_path / "m.lazuli")
    image.numpy().tofile(tmp_path / "image")
    environment = {"PKG_CONFIG_PATH": str(LIBRARIES / "pkgconfig")}
    pkg_config = Path(sys.prefix, "bin/pkg-config")
    flags = output_of(pkg_config, "--cflags", "--libs", "lazuli-runtime", env=environment).split()
    own = tmp_path / "classify"
    output_of("gcc", EXAMPLES / "classify.c", *flags, f"-Wl,-rpath,{LIBRARIES}", "-o", own)
    for program in programs / "classify", own:
        printed = output_of(program, tmp_path / "m.lazuli", tmp_path / "image", env={})
        found = [*map(int, re.findall(r"class (\d+)", printed))]
        assert found == model(image).topk(5).indices[0].tolist()


def replies(programs, path, prompts, count):
    lines = "".join(" ".join(map(str, prompt)) + "\n" for prompt in prompts)
    printed = output_of(programs / "generate", path, str(count), input=lines, env={})
    return [[*map(int, line.split())] for line in printed.splitlines()]


def test_generating_in_cpp(programs, tmp_path):
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "vocab_size": 100}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(**sizes, **heads, eos_token_id=None, initializer_range=0.3)
    model = transformers.LlamaForCausalLM(config)
    bundled = runpy.run_path(str(EXAMPLES / "build_language_model.py"))["bundled"]
    lazuli.build(bundled(model, 64, 8), tmp_path / "m.lazuli")
    prompts = [torch.randint(100, (length,)).tolist() for length in (8, 1, 41)]
    assert replies(programs, tmp_path / "m.lazuli", prompts, 12) == [
        model.generate(torch.tensor([ids]), max_new_tokens=12, do_sample=False)[0, -12:].tolist()
        for ids in prompts
    ]


@pytest.mark.slow
@pytest.mark.hub
def test_a_pretrained_model_in_int8(programs, tmp_path):
    name = reachable("HuggingFaceTB/SmolLM2-135M-Instruct")
    output_of(sys.executable, EXAMPLES / "build_language_model.py", tmp_path / "m.lazuli")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    prompt = tokenizer.encode("The capital of France is")
    assert "Paris" in tokenizer.decode(replies(programs, tmp_path / "m.lazuli", [prompt], 4)[0])
