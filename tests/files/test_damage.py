"""A file that is not as it was built is refused before any of its code runs."""

import os
import shutil
import struct
import subprocess
from pathlib import Path

import lazuli
import lazuli_runtime
import pytest
import torch
from built_files import lazuli_run

HEADER_BYTES = 4096
BUILD = Path(__file__).parents[2] / "build"


@pytest.fixture
def own(tally_file, tmp_path):
    return shutil.copy(tally_file, tmp_path / "own.lazuli")


def weights_of(path):
    (count,) = struct.unpack_from("<Q", path.read_bytes(), 24)
    return range(HEADER_BYTES, HEADER_BYTES + count)


def is_refused(path, verifies=False):
    try:
        model = lazuli_runtime.load(path)
        return verifies and model.verify()
    except ValueError as error:
        return str(error).startswith(f"cannot load {path}: it")


def test_every_truncation_and_a_longer_file(own):
    size = own.stat().st_size
    for length in size + 1, *reversed(range(size)):
        os.truncate(own, length)
        assert is_refused(own), length


def test_a_flipped_bit_in_every_byte(own):
    weights = weights_of(own)
    with own.open("r+b", buffering=0) as file:
        for place, byte in enumerate(own.read_bytes()):
            os.pwrite(file.fileno(), bytes([byte ^ 1 << place % 8]), place)
            assert is_refused(own, verifies=place in weights), place
            os.pwrite(file.fileno(), bytes([byte]), place)
    assert not is_refused(own, verifies=True)


def test_the_command_verifies_the_weights_only_on_request(own):
    assert lazuli_run(own, "--verify").stdout == f"{own} is whole\n"
    content = bytearray(own.read_bytes())
    content[weights_of(own).start] ^= 1
    own.write_bytes(content)
    assert lazuli_run(own, "--describe").returncode == 0
    done = lazuli_run(own, "--verify")
    assert done.returncode == 1 and "checksum of its weights" in done.stderr


def test_a_newer_format(own):
    content = bytearray(own.read_bytes())
    struct.pack_into("<I", content, 16, 2)
    own.write_bytes(content)
    with pytest.raises(ValueError, match=r"version 2, .* upgrade the runtime"):
        lazuli_runtime.load(own)


def test_another_processor(tmp_path):
    lazuli.build(lazuli.export(torch.sin, (torch.ones(3),)), path := tmp_path / "m", "aarch64")
    with pytest.raises(ValueError, match="built for aarch64, and this processor is x86-64"):
        lazuli_runtime.load(path)


def test_what_is_no_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "m.mlir").write_text("module {}")
    for name, cause in (
        ("pipe", "no regular file"),
        ("", "directory"),
        ("m.mlir", "no .lazuli file"),
    ):
        with pytest.raises((OSError, ValueError), match=cause):
            lazuli_runtime.load(tmp_path / name)


def test_a_short_run_of_the_fuzzer(tally_file, layer_file, tmp_path):
    words = [BUILD / "fuzz_loader", "3000", "runs", tmp_path / "last", tally_file, layer_file]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    loaded, refused = (int(word) for word in done.stdout.split() if word.isdecimal())
    assert loaded > 100 and refused > 100
