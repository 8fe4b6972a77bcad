"""The options of ``lazuli bench`` and ``lazuli bench compare``."""

import argparse
import difflib
import importlib.util
import os
import shutil
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from . import onnx_peers, quantizing
from .cases import BFLOAT16, PEERS_DEVICE
from .engines import ENGINES, NEEDS
from .suite import BUILT_IN, GENERATORS, SUITE
from .workloads import WORKLOADS, mode_of

_MODES = "eval", "train"
_QUICK = "hf_DistilBert", "resnet18", "mobilenet_v2"
# With fewer, the sign test gives no interval.
_FEWEST_PAIRED_ROUNDS = 6


def _model(text: str) -> str:
    if text not in BUILT_IN and os.path.isfile(text) and zipfile.is_zipfile(text):
        raise argparse.ArgumentTypeError(f"{text} is an archive, and not a Python file")
    if text in BUILT_IN or os.path.isfile(text):
        return text
    near = "".join(
        f"; did you mean {name}?" for name in difflib.get_close_matches(text, BUILT_IN, 1)
    )
    raise argparse.ArgumentTypeError(f"'{text}' is neither a model of the suite nor a file{near}")


def _python(text: str) -> str:
    found = shutil.which(Path(text, "bin", "python") if Path(text).is_dir() else text)
    if not found:
        raise argparse.ArgumentTypeError(f"'{text}' is neither a Python nor an environment")
    return os.path.abspath(found)


def _distinct(options: argparse.Namespace) -> list[Any]:
    return [
        list(dict.fromkeys(names)) for names in (options.models, options.modes, options.engines)
    ]


def _quantized_modes(options: argparse.Namespace) -> list[str]:
    if not importlib.util.find_spec("torchao"):
        raise ValueError("--quantize needs torchao: pip install torchao")
    modes = ["eval"] if options.modes is _MODES else list(dict.fromkeys(options.modes))
    if "train" in modes:
        raise ValueError("a quantized model cannot be trained; use --modes eval or generate")
    if "generate" in modes and options.quantize == "static-int8":
        raise ValueError("static-int8 gives a graph that cannot generate; use int8 or int4")
    return modes


def _named_engines(options: argparse.Namespace) -> list[str]:
    return [] if options.engines is options.installed else options.engines


def _without(unable: Iterable[str], what: str, options: argparse.Namespace) -> list[str]:
    """The engines, less those that cannot take `what`. It is an error to have named one."""
    for engine in unable:
        if engine in _named_engines(options):
            raise ValueError(f"{engine} cannot take {what}; leave it out of --engines")
    return [engine for engine in dict.fromkeys(options.engines) if engine not in unable]


def _bench(options: argparse.Namespace) -> int:
    from .. import _backends
    from .run import run

    if options.backend:
        _backends.choose_for_children_too(options.backend)
    backend = _backends.selected()
    models, modes, engines = _distinct(options)
    os.environ[quantizing.VARIABLE] = options.quantize or ""
    os.environ[BFLOAT16] = "1" if options.bfloat16 else ""
    if options.quantize:
        modes = _quantized_modes(options)
        engines = _without(onnx_peers.ENGINES, "torchao's models", options)
    if options.bfloat16:
        engines = _without(["onnxruntime"], "bfloat16", options)
    for engine in _named_engines(options):
        own = [mode for mode in ENGINES if engine in ENGINES[mode]]
        if not {*own} & {*modes}:
            raise ValueError(f"{engine} needs --modes {' or '.join(own)}")
    if options.workloads:
        models += [name for name in WORKLOADS if mode_of(name) in modes and name not in models]
        if not models:
            raise ValueError("--workloads needs --modes eval or train")
    if _backends.shared_device_type() == "cuda":
        os.environ[PEERS_DEVICE] = "cuda"
        engines = [engine for engine in engines if engine not in NEEDS]
    return run(
        models,
        modes,
        engines,
        options.rounds,
        options.timeout,
        options.output,
        options.fresh,
        backend,
    )


def _compare(options: argparse.Namespace) -> int:
    from .compare import compare

    if options.rounds < _FEWEST_PAIRED_ROUNDS:
        raise ValueError(f"a confidence interval needs at least {_FEWEST_PAIRED_ROUNDS} rounds")
    models, modes, engines = _distinct(options)
    sides = options.base, options.new
    return compare(*sides, models, modes, engines, options.rounds, options.timeout, options.output)


def add_to(commands: Any, count: Callable[[str], int]) -> None:
    bench = commands.add_parser(
        "bench",
        help="time models beside eager, Inductor, ONNX Runtime, OpenVINO and llama.cpp",
        epilog=f"The suite: {', '.join(SUITE)}. For --modes generate: {', '.join(GENERATORS)}. "
        f"The workloads: {', '.join(WORKLOADS)}. See also `lazuli bench compare --help`.",
    )
    known = dict.fromkeys(name for engines in ENGINES.values() for name in engines)
    installed = [name for name in known if all(map(importlib.util.find_spec, NEEDS.get(name, ())))]
    bench.add_argument("--fresh", action="store_true", help="replace the earlier results")
    bench.add_argument("--backend", help="for Lazuli's engines; with cuda the peers run there too")
    bench.add_argument("--workloads", action="store_true", help="time all the workloads")
    precision = bench.add_mutually_exclusive_group()
    precision.add_argument("--bfloat16", action="store_true", help="for every engine")
    precision.add_argument(
        "--quantize", choices=quantizing.SCHEMES, help="with torchao, for every engine"
    )
    bench.set_defaults(action=_bench, installed=installed)

    compare = commands.add_parser("bench compare", help="hold two installations against each other")
    compare.add_argument("base", type=_python, help="a Python that has Lazuli, or its environment")
    compare.add_argument("new", type=_python, help="another")
    compare.set_defaults(action=_compare)

    for parser, models, modes, engines, rounds in (
        (bench, [], list(ENGINES), installed, 5),
        (compare, _QUICK, _MODES, ["lazy", "compile"], 20),
    ):
        add, shown = parser.add_argument, "(default: %(default)s)"
        which = "all of the suite" if parser is bench else " ".join(models)
        add("models", type=_model, nargs="*", default=models, help=f"names or files ({which})")
        add("--modes", nargs="+", choices=modes, default=_MODES)
        add("--engines", nargs="+", choices=engines, default=engines)
        add("--rounds", type=count, default=rounds, help=f"turns for each engine {shown}")
        add("--timeout", type=count, default=1800, help=f"seconds for a start or a turn {shown}")
        add("-o", "--output", type=Path, default="lazuli-bench", help=f"a folder {shown}")
