"""Reads a file from ``torch.export.save`` as data. ``torch.export.load`` would run code from it."""

import json
import zipfile
from pathlib import Path

from torch._export.serde import schema, serialize
from torch.export import ExportedProgram
from torch.export.pt2_archive import PT2ArchiveReader, _package, constants

from lazuli._cli.pt2_graph import make_harmless

_MODEL = "model"
_PROGRAM = constants.MODELS_FILENAME_FORMAT.format(_MODEL)
_PAYLOADS = {
    constants.WEIGHTS_CONFIG_FILENAME_FORMAT.format(_MODEL): "",
    constants.CONSTANTS_CONFIG_FILENAME_FORMAT.format(_MODEL): (
        constants.TENSOR_CONSTANT_FILENAME_PREFIX
    ),
}
_OLD_PICKLES = (
    f"{constants.WEIGHTS_DIR}{_MODEL}.pt",
    f"{constants.CONSTANTS_DIR}{_MODEL}.pt",
    "serialized_exported_program.json",
)
_ADVICE = "if you trust it, give torch.export.load's result to lazuli.export in Python"


def _check_layout(path: Path) -> None:
    with path.open("rb") as file:
        names = zipfile.ZipFile(file).namelist() if zipfile.is_zipfile(file) else []
    if any(name.endswith(_OLD_PICKLES) for name in names):
        raise ValueError(f"{path} is from an older PyTorch, which pickled the weights; {_ADVICE}")
    if any(name.endswith("/data.pkl") for name in names):
        raise ValueError(
            f"{path} was not written by torch.export.save, but by torch.save or torch.jit.save"
        )
    if not any(name.endswith(_PROGRAM) for name in names):
        raise ValueError(f"{path} was not written by torch.export.save")


def _refuse_pickles(archive: PT2ArchiveReader) -> None:
    if found := set(_OLD_PICKLES) & set(archive.get_file_names()):
        raise ValueError(f"{min(found)} is pickled; {_ADVICE}")
    for index, prefix_of_tensors in _PAYLOADS.items():
        for name, payload in _package._load_payload_config(archive, index).config.items():
            if payload.use_pickle or not payload.path_name.startswith(prefix_of_tensors):
                raise ValueError(f"{name} is pickled; {_ADVICE}")


def load(path: Path) -> ExportedProgram:
    """Without its sample inputs, which are a pickle."""
    _check_layout(path)
    try:
        with path.open("rb") as file:
            archive = PT2ArchiveReader(file)
            _refuse_pickles(archive)
            program = serialize._dict_to_dataclass(
                schema.ExportedProgram, json.loads(archive.read_bytes(_PROGRAM))
            )
            make_harmless(program)
            weights = _package._load_state_dict(archive, _MODEL)
            tensors = _package._load_constants(archive, _MODEL)
        return serialize.ExportedProgramDeserializer().deserialize(program, weights, tensors)
    except Exception as error:
        # PyTorch puts a whole traceback into the message of the error that it wraps around.
        raise ValueError(f"cannot read {path}: {error.__cause__ or error}") from None
