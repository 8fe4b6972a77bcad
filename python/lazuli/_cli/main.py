"""The ``lazuli`` command."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from lazuli import _backends
from lazuli._bench import commands as bench_commands
from lazuli._modules.building import CPUS
from lazuli._modules.module import TARGETS

# The extra that installs each optional package.
_EXTRAS = dict.fromkeys(["matplotlib", "timm", "torchvision"], "bench") | dict.fromkeys(
    ["rich", "transformers"], "demo"
)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive whole number, not '{text}'")
    return int(text)


def _demo(options: argparse.Namespace) -> None:
    from lazuli._cli import demo

    demo.run(options.steps)


def _export(options: argparse.Namespace) -> None:
    from lazuli._cli import sources

    sources.export(
        options.source,
        options.output,
        {name: getattr(options, name) for name in ("target", "weights", "keep", "locations")},
        sources.Sizes(options.batch, options.length, options.dynamic),
    )


def _build(options: argparse.Namespace) -> None:
    from lazuli._cli import sources

    sizes = sources.Sizes(options.batch, options.length, options.dynamic)
    sources.build(options.source, options.output, options.cpu, sizes)


def _run(options: argparse.Namespace) -> None:
    from lazuli._cli import files

    files.run(options.module, options.inputs, options.output, options.save)


def _cache(options: argparse.Namespace) -> None:
    from lazuli._cli import cache

    print(cache.clear() if options.command_for_cache == "clear" else cache.describe())


def _ops(options: argparse.Namespace) -> int:
    from lazuli._cli import ops

    if options.script:
        if options.backend:
            _backends.choose_for_children_too(options.backend)
        return ops.show_usage(options.script, options.arguments, options.json, options.strict)
    if options.strict or options.backend:
        raise ValueError(f"--{'strict' if options.strict else 'backend'} needs a script")
    ops.show_table(options.json)
    return 0


class _ShowVersions(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from lazuli._cli import versions

        print(versions.describe())
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="lazuli", description="A PyTorch compiler built on MLIR.")
    parser.add_argument("--version", action=_ShowVersions, nargs=0, help="for a bug report")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    demo = commands.add_parser("demo", help="train two models, eagerly and on the lazy device")
    demo.add_argument("--steps", type=_count, default=30, help="for each model (default: 30)")
    demo.set_defaults(action=_demo)

    ops = commands.add_parser("ops", help="list the supported ops, or those that a script uses")
    ops.add_argument("--json", action="store_true", help="the script's output goes to stderr")
    ops.add_argument("--strict", action="store_true", help="exit with 1 if an op fell back")
    ops.add_argument("--backend", help="run the script on it, as LAZULI_BACKEND does")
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
    export.add_argument(
        "--weights", choices=["embedded", "arguments"], help="default: embedded, up to 2 GB"
    )
    export.add_argument(
        "--keep",
        action="append",
        default=[],
        metavar="OP",
        help="leave it whole, as with aten::gelu",
    )
    export.add_argument("--locations", action="store_true", help="show each op's source line")
    export.set_defaults(action=_export)

    build = commands.add_parser("build", help="compile a model into one file, for lazuli-run")
    build.add_argument("source", help="a saved module, or a source of `lazuli export`")
    build.add_argument("-o", "--output", type=Path, required=True, help="such as model.lazuli")
    build.add_argument("--cpu", choices=CPUS, default=CPUS[0], help="default: %(default)s")
    build.set_defaults(action=_build)

    for command in export, build:
        command.add_argument("--batch", type=_count, help="for a Hugging Face model (default: 1)")
        command.add_argument("--length", type=_count, help="its number of tokens (default: 128)")
        command.add_argument("--dynamic", action="store_true", help="leave those two open")

    run = commands.add_parser("run", help="run a saved module")
    run.add_argument("module", type=Path)
    run.add_argument(
        "inputs", type=Path, nargs="*", help=".npy files in order, or .safetensors by name"
    )
    run.add_argument(
        "-o", "--output", type=Path, help=".npy or .safetensors (default: print the results)"
    )
    run.add_argument("--save", type=Path, help="where to save the module with its updated weights")
    run.set_defaults(action=_run)

    cache = commands.add_parser("cache", help="show or clear the compiled kernels on disk")
    cache.add_argument("command_for_cache", nargs="?", choices=["show", "clear"], default="show")
    cache.set_defaults(action=_cache)
    return parser


def _complaint(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name in _EXTRAS:
        return f"it needs {error.name}; install torch-lazuli[{_EXTRAS[error.name]}]"
    if isinstance(error, NotImplementedError):
        return str(error)  # a line for each op
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"  # its own text would escape the name
    text = " ".join(filter(None, map(str.strip, str(error).split("\n"))))
    is_worded = isinstance(error, OSError | RuntimeError | ValueError | TypeError | IndexError)
    return text if is_worded and text else f"{type(error).__name__}: {text}".removesuffix(": ")


def _act(words: list[str]) -> int | None:
    parser = _parser()
    options = parser.parse_args(words)
    if options.command == "export" and options.weights == "arguments" and not options.output:
        parser.error("--weights arguments needs --output, beside which they are saved")
    status: int | None = options.action(options)
    if sys.stdout and not sys.stdout.closed:
        sys.stdout.flush()  # at exit, a failure would escape `main`
    return status


def _drop_unwritable_output() -> None:
    """Python would try again at exit, and complain."""
    try:
        if sys.stdout and not sys.stdout.closed:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(arguments: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words[:2] == ["bench", "compare"]:
        words[:2] = ["bench compare"]
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name may be any bytes
    try:
        status = _act(words)
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    except BrokenPipeError:  # as with `| head`
        status = 128 + signal.SIGPIPE
    except Exception as error:
        print(f"{' '.join(['lazuli', *words[:1]])}: {_complaint(error)}", file=sys.stderr)
        status = 1
    if status:
        _drop_unwritable_output()
        sys.exit(status)
