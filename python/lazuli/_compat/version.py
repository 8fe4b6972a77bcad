"""Refuses another PyTorch before the extension loads, since PyTorch's C++ has no stable ABI."""

import torch

BUILT_FOR = "2.13.0"

if torch.__version__.partition("+")[0] != BUILT_FOR:
    raise ImportError(
        f"this Lazuli is built for PyTorch {BUILT_FOR}, but PyTorch {torch.__version__} is "
        f"installed; run `pip install torch=={BUILT_FOR}`"
    )
