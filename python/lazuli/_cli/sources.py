"""``lazuli export`` and ``lazuli build``: a file or a Hugging Face model, as a module."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import lazuli
from lazuli._cli import pt2
from lazuli._modules import building, storage
from lazuli._modules.module import load_with_files


class Sizes(NamedTuple):
    """What the command line says of a Hugging Face model's inputs."""

    batch: int | None
    length: int | None
    dynamic: bool

    def refuse_for(self, kind: str) -> None:
        if any(self):
            raise ValueError(f"{kind} has its shapes; --batch, --length and --dynamic do not apply")


def _exported(
    source: str,
    options: dict[str, Any],
    sizes: Sizes,
    output: Path | None,
    check_destination: Callable[[Path, list[Path]], None],
) -> lazuli.Module:
    if output:
        check_destination(output, [Path(source)])
    if source.lower().endswith(".pt2") or Path(source).is_file():
        sizes.refuse_for("a .pt2 file")
        return lazuli.export(pt2.load(Path(source)), **options)
    from lazuli._cli import pretrained

    if output and output.exists():
        check_destination(output, pretrained.files_of(source))
    return pretrained.export(source, options, sizes.batch or 1, sizes.length or 128, sizes.dynamic)


def export(source: str, output: Path | None, options: dict[str, Any], sizes: Sizes) -> None:
    """`options` are for `lazuli.export`."""
    module = _exported(source, options, sizes, output, storage.check_destination)
    if output:
        module.save(output)
    else:
        print(module)


def build(source: str, output: Path, cpu: str, sizes: Sizes) -> None:
    if source.lower().endswith((".mlir", ".mlirbc")):
        sizes.refuse_for("a saved module")
        module, files = load_with_files(Path(source))
        building.check_destination(output, files)
    else:
        module = _exported(source, {}, sizes, output, building.check_destination)
    lazuli.build(module, output, cpu)
