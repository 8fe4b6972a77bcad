"""A Hugging Face model, exported with the inputs that its tokenizer gives."""

import inspect
import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

import lazuli

_TOKENIZER_FILES = (
    *("tokenizer_config.json", "tokenizer.json", "tokenizer.model"),
    *("vocab.txt", "vocab.json", "spiece.model", "sentencepiece.bpe.model"),
)
_DECODER_INPUT = "decoder_input_ids"


def _file(source: str, name: str) -> str | None:
    found: str | None = transformers.utils.cached_file(
        source,
        name,
        _raise_exceptions_for_missing_entries=False,
        _raise_exceptions_for_connection_errors=False,
    )
    return found


def files_of(source: str) -> list[Path]:
    """Those in the model's folder, but for earlier exports and builds."""
    config = _file(source, "config.json")
    files = Path(config).parent.rglob("*") if config else ()
    return [file for file in files if file.suffix.lower() not in (".mlir", ".mlirbc", ".lazuli")]


def _model(source: str) -> Any:
    if Path(source).is_dir() and not Path(source, "config.json").is_file():
        raise FileNotFoundError(f"{source} is no Hugging Face model: it has no config.json")
    config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
    config.use_cache = False
    kind = getattr(transformers, (config.architectures or [""])[0], transformers.AutoModel)
    options = {"config": config, "dtype": torch.float32, "trust_remote_code": False}
    return kind.from_pretrained(source, **options).eval()


def _tokenizer_inputs(source: str, config: Any) -> list[str]:
    # Without its files, transformers would make up a tokenizer.
    if not any(_file(source, name) for name in _TOKENIZER_FILES):
        return []
    try:
        return list(
            transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)("a")
        )
    except Exception as error:  # it may need a package or code that the model does not
        names = ["attention_mask"] + ["token_type_ids"] * (
            getattr(config, "type_vocab_size", 0) > 1
        )
        cause = str(error).strip().partition("\n")[0]
        print(
            f"lazuli: the tokenizer does not work ({cause}), so the inputs are those that "
            f"the model's configuration suggests: input_ids, {', '.join(names)}",
            file=sys.stderr,
        )
        return names


def _examples(source: str, model: Any, batch: int, length: int) -> dict[str, Tensor]:
    config, name = model.config, model.main_input_name
    decoder = {_DECODER_INPUT: torch.ones(batch, length, dtype=torch.int64)}
    decoder = decoder if config.is_encoder_decoder else {}
    if name == "pixel_values":
        vision = getattr(config, "encoder", config)
        side = getattr(vision, "image_size", 224)
        sides = side if isinstance(side, list | tuple) else (side, side)
        return {name: torch.zeros(batch, getattr(vision, "num_channels", 3), *sides)} | decoder
    if name == "input_features" and hasattr(config, "num_mel_bins"):
        # Its encoder halves the frames, and takes just one number of them.
        frames = 2 * config.max_source_positions
        return {name: torch.zeros(batch, config.num_mel_bins, frames)} | decoder
    if name != "input_ids":
        raise NotImplementedError(
            f"there is no example of the input {name}; call lazuli.export in Python"
        )
    given = _tokenizer_inputs(source, config)
    names = [name, "attention_mask", *given]
    accepted = inspect.signature(model.forward).parameters
    return {
        name: torch.ones(batch, length, dtype=torch.int64)
        for name in names
        if name in accepted or name in given
    } | decoder


def _restrict_forward(model: Any, names: list[str]) -> None:
    """Makes it take just these inputs, in one batch size and, but for the decoder's, one length."""
    original = model.forward
    accepted = inspect.signature(original).parameters
    takes_any = any(each.kind == each.VAR_KEYWORD for each in accepted.values())

    def forward(**inputs: Tensor) -> Any:
        # PyTorch would refuse named dimensions as soon as the model adds a condition to one.
        for name in names[1:]:
            for dim in range(1 if name == _DECODER_INPUT else 2):
                torch._check(inputs[name].shape[dim] == inputs[names[0]].shape[dim])
        return original(**{name: inputs[name] for name in names if takes_any or name in accepted})

    # PyTorch cannot give dynamic sizes to what arrives through `**`.
    parameters = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names]
    vars(forward)["__signature__"] = inspect.Signature(parameters)
    model.forward = forward


def export(
    source: str, options: dict[str, Any], batch: int, length: int, dynamic: bool
) -> lazuli.Module:
    model = _model(source)
    # torch.export takes a size of 1 for a constant.
    inputs = _examples(source, model, max(batch, 1 + dynamic), max(length, 1 + dynamic))
    _restrict_forward(model, list(inputs))
    shapes = {
        name: dict.fromkeys(range(2 if x.dim() == 2 else 1), torch.export.Dim.DYNAMIC)
        for name, x in inputs.items()
    }
    return lazuli.export(model, (), inputs, dynamic_shapes=shapes if dynamic else None, **options)
