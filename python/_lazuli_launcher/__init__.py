"""Starts the ``lazuli`` command. It is outside the package, whose import may be refused."""

import sys


def main() -> None:
    try:
        from lazuli._cli import main as command
    except ImportError as error:
        sys.exit(f"lazuli: {error}")
    command.main()
