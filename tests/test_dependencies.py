"""Each part of the source uses only the parts beneath it."""

import ast
import graphlib
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

# What each folder of src/ may include, besides what those may.
BENEATH = {
    "support": [],
    "observe": ["support"],
    "runtime": ["observe"],
    "runtime/onednn": ["runtime", "<omp", "<dnnl"],
    "runtime/openmp": ["runtime", "<omp"],
    "ir": ["support", "<mlir", "<llvm"],
    "ops": ["ir"],
    "passes": ["ops"],
    "targets": ["passes"],
    "targets/check": ["targets"],
    "backends": ["targets"],
    "backends/cpu/plan": ["backends", "runtime"],
    "backends/cpu/codegen": ["backends/cpu/plan"],
    "backends/cpu/jit": ["backends/cpu/codegen"],
    "backends/cpu": ["backends/cpu/jit", "runtime/openmp"],
    "backends/cpu/build": ["backends/cpu/jit"],
    "backends/pjrt": ["backends", "observe"],
    "engine": ["backends", "observe"],
    "lazy": ["engine", "<ATen", "<c10", "<torch"],
    "bindings": [
        "lazy",
        "backends/cpu",
        "backends/cpu/build",
        "backends/pjrt",
        "targets/check",
        "<pybind11",
    ],
}
LIBRARIES = {name for names in BENEATH.values() for name in names if name.startswith("<")}


def part_of(path):
    return max((part for part in BENEATH if path.startswith(part + "/")), key=len)


def allowed_in(part):
    return {part}.union(*map(allowed_in, BENEATH.get(part, [])))


def test_a_folder_includes_only_what_is_beneath_it():
    wrong = []
    for file in (ROOT / "src").rglob("*.[ch]*"):
        path, text = str(file.relative_to(ROOT / "src")), file.read_text()
        used = set(map(part_of, re.findall(r'#include "(.+)"', text)))
        used |= LIBRARIES.intersection(re.findall(r"#include (<\w+)", text))
        wrong += [(path, part) for part in used - allowed_in(part_of(path))]
    assert not wrong


def test_only_one_file_of_the_runtime_asks_the_host():
    asks = re.compile(r"sysconf|mmap|cpu_supports|getauxval|<sys/|<unistd|<pthread")
    files = (ROOT / "src/runtime").rglob("*.[ch]*")
    assert [file.name for file in files if asks.search(file.read_text())] == ["host.cpp"]


def symbols_of(library, *options):
    command = ["nm", "--demangle", *options, library]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()


@pytest.mark.parametrize("library", ["runtime", "observe", "support"])
def test_the_runtime_needs_neither_the_compiler_nor_pytorch(library):
    symbols = "\n".join(symbols_of(ROOT / f"build/liblazuli_{library}.a"))
    assert "lazuli::" in symbols
    assert not re.findall(r"\b(?:mlir|llvm|c10|at|torch|pybind11)::\w+| _?Py\w+", symbols)


def test_the_core_knows_neither_pytorch_nor_python_and_shows_only_its_own_names():
    core = ROOT / "build/liblazuli.so"
    needed = "\n".join(symbols_of(core, "--dynamic", "--undefined-only"))
    assert not re.findall(r"\b(?:c10|at|torch|pybind11)::\w+| _?Py\w+", needed)
    shown = symbols_of(core, "--dynamic", "--defined-only")
    assert shown and all("lazuli::" in line for line in shown)


def test_the_extension_has_no_mlir_and_no_second_copy_of_the_cores_variables():
    (extension,) = (ROOT / "build").glob("torch-*/_C.*.so")
    symbols = symbols_of(extension, "--defined-only")
    assert not [line for line in symbols if re.search(r" (mlir|llvm)::", line)]
    variables = [line for line in symbols if re.match(r"\w+ [bBdDuV] lazuli::", line)]
    own = r" lazuli::(lazy::|bindings::|\(anonymous)|::k[A-Z]\w*$"
    assert variables and not [line for line in variables if not re.search(own, line)]


def test_the_python_package_has_no_import_cycle():
    files = {
        ".".join(path.relative_to(ROOT / "python").with_suffix("").parts): path
        for path in (ROOT / "python").rglob("*.py")
    }
    imports = {module: set() for module in files}
    for module, path in files.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                names = [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
                imports[module].update(files.keys() & names)
    assert "lazuli._modules.module" in imports["lazuli._backends"]
    graphlib.TopologicalSorter(imports).prepare()
