"""The ``lazuli`` command."""

import argparse
from collections.abc import Sequence


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive whole number, not {text!r}")
    return int(text)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="lazuli", description="A PyTorch compiler built on MLIR.")
    commands = parser.add_subparsers(dest="command", required=True)
    demo = commands.add_parser("demo", help="train two models, eagerly and on the lazy device")
    demo.add_argument("--steps", type=_count, default=30, help="for each model (default: 30)")
    options = parser.parse_args(arguments)
    try:
        from lazuli import _demo
    except ModuleNotFoundError as error:
        parser.exit(1, f"The demo needs the package {error.name}; install torch-lazuli[demo].\n")
    _demo.run(options.steps)
