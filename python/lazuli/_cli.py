"""The ``lazuli`` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from lazuli._bench import commands as bench_commands
from lazuli._module import TARGETS


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive whole number, not {text!r}")
    return int(text)


def _demo(options: argparse.Namespace) -> None:
    from lazuli import _demo

    _demo.run(options.steps)


def _export(options: argparse.Namespace) -> None:
    from lazuli import _sources

    module = _sources.export(
        options.source,
        options.target,
        options.weights,
        options.batch,
        options.length,
        options.dynamic,
    )
    if options.output:
        module.save(options.output)
    else:
        print(module)


def _run(options: argparse.Namespace) -> None:
    from lazuli import _files

    _files.run(options.module, options.inputs, options.output)


def _cache(options: argparse.Namespace) -> None:
    from lazuli import _cache

    print(_cache.clear() if options.command_for_cache == "clear" else _cache.describe())


def _ops(options: argparse.Namespace) -> int:
    from lazuli import _ops

    if options.script:
        return _ops.show_usage(options.script, options.arguments, options.json, options.strict)
    if options.strict:
        raise ValueError("--strict needs a script")
    _ops.show_table(options.json)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="lazuli", description="A PyTorch compiler built on MLIR.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    demo = commands.add_parser("demo", help="train two models, eagerly and on the lazy device")
    demo.add_argument("--steps", type=_count, default=30, help="for each model (default: 30)")
    demo.set_defaults(action=_demo)

    ops = commands.add_parser("ops", help="list the supported ops, or those that a script uses")
    ops.add_argument("--json", action="store_true", help="the script's output goes to stderr")
    ops.add_argument("--strict", action="store_true", help="exit with 1 if an op fell back")
    ops.add_argument("script", type=Path, nargs="?")
    ops.add_argument("arguments", nargs=argparse.REMAINDER, help="for the script")
    ops.set_defaults(action=_ops)

    bench_commands.add_to(commands, _count)

    export = commands.add_parser(
        "export", help="turn a .pt2 file or a Hugging Face model into MLIR"
    )
    export.add_argument("source", help="a .pt2 file, or a Hugging Face model's name or folder")
    export.add_argument(
        "-o", "--output", type=Path, help="bytecode if .mlirbc (default: print the text)"
    )
    export.add_argument("-t", "--target", choices=TARGETS, default="torch")
    export.add_argument("--weights", choices=["embedded", "arguments"], default="embedded")
    export.add_argument("--batch", type=_count, help="for a Hugging Face model (default: 1)")
    export.add_argument("--length", type=_count, help="its number of tokens (default: 128)")
    export.add_argument("--dynamic", action="store_true", help="leave those two open")
    export.set_defaults(action=_export)

    run = commands.add_parser("run", help="run a saved module")
    run.add_argument("module", type=Path)
    run.add_argument(
        "inputs", type=Path, nargs="*", help=".npy files in order, or .safetensors by name"
    )
    run.add_argument(
        "-o", "--output", type=Path, help=".npy or .safetensors (default: print the results)"
    )
    run.set_defaults(action=_run)

    cache = commands.add_parser("cache", help="show or clear the compiled kernels on disk")
    cache.add_argument("command_for_cache", nargs="?", choices=["show", "clear"], default="show")
    cache.set_defaults(action=_cache)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    parser = _parser()
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words[:2] == ["bench", "compare"]:
        words[:2] = ["bench compare"]
    options = parser.parse_args(words)
    if options.command == "export" and options.weights == "arguments" and not options.output:
        parser.error("--weights arguments needs --output, beside which they are saved")
    try:
        if status := options.action(options):
            parser.exit(status)
    except KeyboardInterrupt:
        parser.exit(130)
    except ModuleNotFoundError as error:
        extra = "bench" if options.command == "bench" else "demo"
        parser.exit(
            1, f"lazuli {options.command} needs {error.name}; install torch-lazuli[{extra}].\n"
        )
    except (OSError, RuntimeError, ValueError, TypeError, IndexError) as error:
        parser.exit(1, f"lazuli {options.command}: {error}\n")
