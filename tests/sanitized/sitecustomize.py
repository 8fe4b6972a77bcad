"""With this folder on the path, each process takes the extension that `make sanitize` builds."""

import importlib.util
import sys
from pathlib import Path

LIBRARY = Path(__file__).parents[2] / "build" / "libsanitized.so"


class Finder:
    @staticmethod
    def find_spec(name, *_):
        return (
            importlib.util.spec_from_file_location(name, LIBRARY) if name == "lazuli._C" else None
        )


sys.meta_path.insert(0, Finder)
