"""What ``lazuli export`` reads."""

import inspect
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import lazuli


def _examples(model: Any, batch: int, length: int) -> dict[str, Tensor]:
    config, name = model.config, model.main_input_name
    if name == "pixel_values":
        side = getattr(config, "image_size", 224)
        sides = side if isinstance(side, list | tuple) else (side, side)
        return {name: torch.zeros(batch, getattr(config, "num_channels", 3), *sides)}
    if name != "input_ids":
        raise NotImplementedError(
            f"there is no example of the input {name}; call lazuli.export in Python"
        )
    names = ["input_ids", "attention_mask"] + ["decoder_input_ids"] * config.is_encoder_decoder
    accepted = inspect.signature(model.forward).parameters
    return {
        name: torch.ones(batch, length, dtype=torch.int64) for name in names if name in accepted
    }


def _pretrained(name: str) -> Any:
    import transformers

    config = transformers.AutoConfig.from_pretrained(name)
    config.use_cache = False
    kind = getattr(transformers, (config.architectures or [""])[0], transformers.AutoModel)
    return kind.from_pretrained(name, config=config, dtype=torch.float32).eval()


def export(
    source: str, target: str, weights: str, batch: int | None, length: int | None, dynamic: bool
) -> lazuli.Module:
    if source.endswith(".pt2") or Path(source).is_file():
        if batch or length or dynamic:
            raise ValueError(
                "a .pt2 file has its shapes; --batch, --length and --dynamic do not apply"
            )
        with Path(source).open("rb") as file:
            if not zipfile.is_zipfile(file):
                raise ValueError(f"{source} was not written by torch.export.save")
            file.seek(0)
            return lazuli.export(torch.export.load(file), target=target, weights=weights)
    model = _pretrained(source)
    # torch.export takes a size of 1 for a constant.
    inputs = _examples(model, max(batch or 1, 1 + dynamic), max(length or 128, 1 + dynamic))
    shapes = {
        name: dict.fromkeys(range(2 if x.dim() == 2 else 1), torch.export.Dim.DYNAMIC)
        for name, x in inputs.items()
    }
    return lazuli.export(model, (), inputs, target, shapes if dynamic else None, weights)
