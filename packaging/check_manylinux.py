"""Fails unless an unpacked wheel asks no more of the system than a manylinux tag allows.

`auditwheel repair` would also count the symbols of the C++ library that the wheel carries, so only
its table of policies is used.
"""

import argparse
import json
import re
import sys
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

#: PyTorch has loaded these before any of our libraries.
FROM_PYTORCH = re.compile(r"libtorch_.*|libc10\.so|libgomp\.so\.1")
LOADER = "ld-linux-x86-64.so.2"


def needs_of(path: Path) -> dict[str, set[str]]:
    """The libraries that a file needs, each with its versions of symbols."""
    with path.open("rb") as stream:
        elf = ELFFile(stream)
        tags = elf.get_section_by_name(".dynamic").iter_tags("DT_NEEDED")
        needs: dict[str, set[str]] = {tag.needed: set() for tag in tags}
        for library, versions in elf.get_section_by_name(".gnu.version_r").iter_versions():
            needs[library.name] = {version.name for version in versions}
    return needs


def violations(tree: Path, policy: dict[str, Any]) -> Iterator[str]:
    families = policy["symbol_versions"]["x86_64"]
    allowed = {f"{family}_{version}" for family in families for version in families[family]}
    libraries = list(tree.rglob("*.so*"))
    carried = {path.name for path in libraries}
    for path in *libraries, *tree.glob("*.data/scripts/*"):
        for name, versions in needs_of(path).items():
            if path in libraries and (name in carried or FROM_PYTORCH.fullmatch(name)):
                continue
            if name not in (LOADER, *policy["lib_whitelist"]):
                yield f"{path.name} needs {name}"
            elif newer := versions - allowed:
                yield f"{path.name} needs {', '.join(sorted(newer))}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=Path)
    parser.add_argument("policy", help="such as manylinux_2_28")
    options = parser.parse_args()
    table = resources.files("auditwheel.policy").joinpath("manylinux-policy.json").read_bytes()
    (policy,) = (each for each in json.loads(table) if each["name"] == options.policy)
    if found := list(violations(options.tree, policy)):
        sys.exit("\n".join([f"The wheel is not {options.policy}:", *found]))


if __name__ == "__main__":
    main()
