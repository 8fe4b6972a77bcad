"""Complex tensors and Fourier transforms."""

import functools
import itertools
import math

import pytest
import torch
from samples import leaf, sample, with_gradients

TRANSFORM = {"rtol": 1e-4, "atol": 1e-4}


def numbers(*shape, dtype=torch.complex64):
    return torch.randn(shape, dtype=dtype)


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_arithmetic(check, dtype):
    def program(z, w, x):
        return z * w + x, z / w - 2j, (z * (1 - 0.5j)).exp(), z.abs(), z.angle(), z == w, -z.sqrt()

    check(program, numbers(3, 20, dtype=dtype), numbers(20, dtype=dtype), sample(3, 1))


@pytest.mark.parametrize(
    "name", ["abs", "angle", "exp", "log", "sqrt", "sgn", "isnan", "isinf", "neg"]
)
def test_zeros_and_extremes(check, name):
    parts = [0.0, -0.0, 1.0, -2.5, 1e30, -1e-30, math.inf, -math.inf]
    if name in ("exp", "sgn"):
        parts = parts[:4]
    z = torch.tensor([complex(*pair) for pair in itertools.product(parts, repeat=2)])
    check(getattr(torch, name), z)


def test_views_and_writes(check):
    def program(z, x):
        z[1].imag.copy_(x[0])
        z[:, ::2].mul_(1j)
        z[0] = 2 + 3j
        return z.conj().imag * 1, z.mH @ z, torch.view_as_real(z).sum(0), z.real.T + 1

    check(program, numbers(3, 4), sample(2, 4))


def test_a_write_through_a_conjugate():
    z = numbers(3).to("lazy")
    z.conj()[0] = 2 + 3j
    z.conj().imag[1] = 4
    assert z[0].item() == 2 - 3j and z[1].imag.item() == -4


def test_moving_and_summing(check):
    def program(z, rows):
        joined = torch.cat([z, z.flip(0).conj()])[rows]
        return joined.sum(1), joined.cumsum(0), z.var(), z.norm(), torch.vdot(z[0], z[1])

    check(program, numbers(3, 4), torch.tensor([5, 0, 2]))


def test_a_rotary_embedding(check):
    def rotate(x, angles):
        pairs = torch.view_as_complex(x.reshape(2, 5, 4, 2))
        return torch.view_as_real(pairs * torch.polar(torch.ones_like(angles), angles)).flatten(2)

    check(with_gradients(rotate), leaf(2, 5, 8), leaf(5, 4))


# One, factors of two and of more, a prime for each method, and too long for one matmul.
@pytest.mark.parametrize("length", [1, 2, 7, 64, 101, 400, 521, 1200])
def test_transforms(check, length):
    def program(x, z):
        half = z[:, : length // 2 + 1]
        scaled = {"norm": "ortho"}
        return (
            torch.fft.rfft(x, **scaled),
            torch.fft.fft(z, **scaled),
            torch.fft.ifft(z, **scaled),
            torch.fft.irfft(half, length, **scaled),
        )

    check(program, sample(3, length), numbers(3, length), **TRANSFORM)


def test_transforms_of_images_and_their_gradients(check):
    def filtered(x, gains):
        return torch.fft.irfft2(torch.fft.rfft2(x) * gains, x.shape[-2:]) + torch.fft.fftn(x).real

    check(with_gradients(filtered), leaf(2, 6, 9), leaf(6, 5), **TRANSFORM)


def test_a_spectrogram(check):
    def power(sound, window):
        return torch.stft(sound, 32, 8, 24, window, return_complex=True).abs().square()

    check(with_gradients(power), leaf(2, 160), torch.hann_window(24), **TRANSFORM)


@pytest.mark.parametrize("name", ["hann", "hamming", "blackman", "bartlett", "kaiser"])
def test_windows(check, name):
    def program(x):
        window = functools.partial(getattr(torch, f"{name}_window"), device=x.device)
        return x * window(9), x * window(9, False), x[:8] * window(8, False), x * window(1)

    check(program, sample(9))
