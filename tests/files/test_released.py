"""Files of each released format still run. `python -m files.test_released` writes today's."""

import lzma
import struct
import tempfile
from pathlib import Path

import lazuli
import lazuli_runtime
import pytest
import torch
import torch.nn.functional as F
from export_models import assert_near
from torch.export import Dim

FOLDER = Path(__file__).with_name("released")


def waves(*shape):
    """The same with every release of PyTorch, and quick to compress."""
    return ((torch.arange(torch.Size(shape).numel()) * 37 % 101 - 50) / 64).view(shape)


class EveryLayout(torch.nn.Module):
    def __init__(self):
        super().__init__()
        for name, value in {
            "stem": waves(16, 3, 3, 3),
            "square": waves(16, 16, 3, 3) / 8,
            "depthwise": waves(16, 1, 3, 3),
            "linear": waves(128, 16),
            "bytes": (waves(24, 128) * 20).char(),
            "nibbles": (waves(24, 4, 32) * 9).char(),
            "zeros": (waves(24, 4, 1) * 3).round(),
            "scales": waves(24, 4, 1),
            "calls": torch.zeros(()),
        }.items():
            self.register_buffer(name, value)

    def forward(self, images, integers):
        self.calls += 1
        x = F.conv2d(images, self.stem, padding=1).relu()
        x = F.conv2d(F.conv2d(x, self.square, padding=1), self.depthwise, stride=2, groups=16)
        rows = F.linear(x[..., :4, :5].flatten(2).mT, self.linear / 64)
        attended = F.scaled_dot_product_attention(*[rows[None]] * 3).sin() * self.calls
        grouped = ((self.nibbles.float() - self.zeros) * self.scales).flatten(1)
        products = [F.linear(integers.float(), w) for w in (self.bytes.float(), grouped)]
        return attended, *products, integers[integers > 0].sort().values.cumsum(0)


def inputs(side, rows):
    return waves(2, 3, side, side), (waves(rows, 128) * 150).char()


@pytest.mark.parametrize("version", [1])
def test_a_file_of_a_released_format(version, tmp_path):
    content = lzma.decompress((FOLDER / f"version-{version}.lazuli.xz").read_bytes())
    (tmp_path / "m.lazuli").write_bytes(content)
    built, model = lazuli_runtime.load(tmp_path / "m.lazuli"), EveryLayout()
    built.verify()
    for given in inputs(64, 9), inputs(13, 1):
        for found, expected in zip(
            built(*map(torch.Tensor.numpy, given)), model(*given), strict=True
        ):
            assert_near(torch.from_numpy(found).double(), expected.double())


if __name__ == "__main__":
    shapes = [{2: Dim.AUTO, 3: Dim.AUTO}, {0: Dim.AUTO}]
    with tempfile.TemporaryDirectory() as folder:
        module = lazuli.export(EveryLayout(), inputs(64, 9), dynamic_shapes=shapes)
        lazuli.build(module, path := Path(folder, "m.lazuli"))
        (version,) = struct.unpack_from("<I", content := path.read_bytes(), 16)
        with (FOLDER / f"version-{version}.lazuli.xz").open("xb") as file:
            file.write(lzma.compress(content))
