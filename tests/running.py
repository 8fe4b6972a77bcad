"""Runs the ``lazuli`` command in this process."""

import shlex

from lazuli._cli.main import main


def command(line):
    """Gives the exit status."""
    try:
        main(shlex.split(line))
    except SystemExit as end:
        return end.code
    return 0
