"""PyTorch's releases. Its C++ has no stable ABI, so each needs an extension of its own.

The build runs this as a script: it prints the release in a folder `torch`, or else the supported.
"""

import re
import runpy
import sys
from pathlib import Path

SUPPORTED = "2.11", "2.12", "2.13", "2.14", "2.15", "2.16"


def release_of(version: str) -> str:
    """Patches and builds of one release share an extension. A prerelease shares with none."""
    if final := re.fullmatch(r"(\d+\.\d+)\.\d+(\.post\d+)?(\+.*)?", version):
        return final[1]
    return version


if __name__ == "__main__":
    if sys.argv[1:]:
        print(release_of(runpy.run_path(str(Path(sys.argv[1], "version.py")))["__version__"]))
    else:
        print(*SUPPORTED)
