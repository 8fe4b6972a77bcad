import re
import subprocess
import sys
from pathlib import Path

STRICT = "profile=pro_int,pro_fp extension=controlflow level=8k strict-op-spec-alignment"


def run_tool(name, *arguments, text=None):
    command = [Path(sys.executable).with_name(name), *arguments]
    return subprocess.run(command, input=text, capture_output=True, text=True)


def assert_valid_tosa(module):
    """By MLIR's own tool, which lets other dialects pass."""
    text = re.sub(r"#tosa.resize_mode<(\w+)>", r'"\1"', str(module))  # as MLIR 21 spells it
    done = run_tool("mlir-opt", f"--tosa-validate={STRICT}", "-o", "/dev/null", text=text)
    assert done.returncode == 0, done.stderr[:2000]
    assert set(re.findall(r'(?m)^ *(?:%\S+ = )?"?(\w+)\.\w', text)) <= {"func", "tosa"}
