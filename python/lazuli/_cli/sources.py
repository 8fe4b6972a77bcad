"""``lazuli export``: a .pt2 file or a Hugging Face model, as a module."""

from pathlib import Path
from typing import Any

import lazuli
from lazuli._cli import pt2
from lazuli._modules import storage


def export(
    source: str,
    output: Path | None,
    options: dict[str, Any],
    batch: int | None,
    length: int | None,
    dynamic: bool,
) -> None:
    """`options` are for `lazuli.export`."""
    if output:
        storage.check_destination(output, [Path(source)])
    if source.lower().endswith(".pt2") or Path(source).is_file():
        if batch or length or dynamic:
            raise ValueError(
                "a .pt2 file has its shapes; --batch, --length and --dynamic do not apply"
            )
        module = lazuli.export(pt2.load(Path(source)), **options)
    else:
        from lazuli._cli import pretrained

        if output and output.exists():
            storage.check_destination(output, pretrained.files_of(source))
        module = pretrained.export(source, options, batch or 1, length or 128, dynamic)
    if output:
        module.save(output)
    else:
        print(module)
