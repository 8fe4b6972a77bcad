# ruff: noqa: F821 (lit provides `config`)
import os
import sys
from pathlib import Path

import lit.formats

here, prefix = Path(__file__).parent, Path(sys.prefix)
config.name = "lazuli"
config.suffixes = [".mlir"]
config.test_format = lit.formats.ShTest()
config.test_source_root = str(here)
config.test_exec_root = str(here.parents[1] / "build" / "lit")
tools = prefix / "bin", prefix / "libexec/llvm", here.parents[1] / "build"
config.environment["PATH"] = os.pathsep.join(map(str, tools))
