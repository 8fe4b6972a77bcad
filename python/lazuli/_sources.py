"""``lazuli export``: a .pt2 file or a Hugging Face model, as a module."""

from pathlib import Path

import lazuli
from lazuli import _pt2, _storage


def export(
    source: str,
    output: Path | None,
    target: str,
    weights: str,
    batch: int | None,
    length: int | None,
    dynamic: bool,
) -> None:
    if output:
        _storage.check_destination(output, [Path(source)])
    if source.lower().endswith(".pt2") or Path(source).is_file():
        if batch or length or dynamic:
            raise ValueError(
                "a .pt2 file has its shapes; --batch, --length and --dynamic do not apply"
            )
        module = lazuli.export(_pt2.load(Path(source)), target=target, weights=weights)
    else:
        from lazuli import _pretrained

        if output and output.exists():
            _storage.check_destination(output, _pretrained.files_of(source))
        module = _pretrained.export(source, target, weights, batch or 1, length or 128, dynamic)
    if output:
        module.save(output)
    else:
        print(module)
